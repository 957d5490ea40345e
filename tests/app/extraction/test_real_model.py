import pytest

from app.extraction.builtin import built_in
from inference.loading import EngineOptions, open_engine
from tests.app.extraction.choose.test_planning import extract
from tests.app.extraction.helpers import extractor

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def model():
    opened = open_engine(EngineOptions(model="HuggingFaceTB/SmolLM2-135M-Instruct"))
    yield opened
    opened.close()


def test_a_receipt_is_read(model):
    text = (
        "Moth Cafe Ltd\n9 Kiln Road\nAshcombe AS1 2BC\n24/03/2021\nTea 2.00\nBun 1.50\nTotal 3.50"
    )
    fields = extract(built_in("receipt"), text, model).fields
    assert {name: field.value for name, field in fields.items()} == {
        "company": "Moth Cafe Ltd",
        "address": "9 Kiln Road Ashcombe AS1 2BC",
        "date": "2021-03-24",
        "total": "3.50",
    }


@pytest.mark.parametrize("kind", ["text", "identifier"])
def test_an_examples_value_does_not_leak_into_a_document_without_one(model, kind):
    example = (
        'examples: [{text: "Order PO-7781\\nTotal 4.00", fields: {order: PO-7781, total: 4.00}}]'
    )
    order = f"{{type: {kind}, description: the order number, required: false}}"
    fields = extract(extractor(example, order=order, total="money"), "Total 9.00", model).fields
    assert (fields["order"].status, fields["total"].value) == ("not_found", "9.00")
