import json

import pydantic
import pytest

from app.extraction.definition import parse_extractor
from app.extraction.evaluate.scoring import labelled_fields, score_document
from app.extraction.spec.paths import flatten_values
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import conclude, extractor, reading, reason_codes


class Address(pydantic.BaseModel):
    city: str


class Price(pydantic.BaseModel):
    net: float


class Line(pydantic.BaseModel):
    name: str
    price: Price


class Order(pydantic.BaseModel):
    lines: list[Line]


class Shipment(pydantic.BaseModel):
    origin: Address = pydantic.Field(description="where it is sent from")
    destination: Address | None
    order: Order


class Part(pydantic.BaseModel):
    inside: "Part | None"


def from_model(model):
    return parse_extractor(json.dumps(model.model_json_schema()).encode(), "x.json")


def test_a_schema_and_yaml_give_the_same_dotted_fields():
    lines = "{type: list, fields: {name: text, price: {type: object, fields: {net: number}}}}"
    written = extractor(
        origin="{type: object, description: where it is sent from, fields: {city: text}}",
        destination="{type: object, required: false, fields: {city: text}}",
        order=f"{{type: object, fields: {{lines: {lines}}}}}",
    )
    assert from_model(Shipment).fields == written.fields
    origin, destination, lines = written.fields
    assert (origin.name, origin.description) == ("origin.city", "city (where it is sent from)")
    assert (destination.name, destination.required) == ("destination.city", False)
    assert [column.name for column in lines.fields] == ["name", "price.net"]
    assert parse_extractor(written.model_dump_json().encode(), "stored") == written


@pytest.mark.parametrize(
    ("street", "city", "codes"),
    [(None, None, []), ("Mill Lane", "York", []), ("Mill Lane", None, [("missing", "a.to.city")])],
)
def test_an_optional_object_is_absent_or_has_its_required_members(street, city, codes):
    to = "{type: object, required: no, fields: {street: text, city: text}}"
    spec = extractor("review_below: 0", a=f"{{type: object, fields: {{to: {to}}}}}")
    findings = conclude(spec, "Mill Lane, York", {"a.to.street": street, "a.to.city": city})
    assert reason_codes(findings) == codes


def test_a_schema_that_holds_itself_is_refused():
    with pytest.raises(RefusalError, match="holds itself"):
        from_model(Part)


def test_an_example_gives_an_object_nested():
    example = "examples: [{text: From Leeds, fields: {origin: {city: Leeds}}}]"
    parsed = extractor(example, origin="{type: object, fields: {city: text}}")
    assert parsed.examples[0].fields == {"origin.city": "Leeds"}


def test_nested_labels_are_scored_field_by_field():
    spec, text = from_model(Shipment), reading("Leeds\nBolt 4.00")

    def labels(city, net):
        lines = [{"name": "Bolt", "price": {"net": net}}]
        nested = {"origin": {"city": city}, "destination": None, "order": {"lines": lines}}
        return flatten_values(spec.field_names, nested)

    fields = labelled_fields(spec, text, None, labels("Leeds", 4))
    for gold, right in (labels("Leeds", 4), [True] * 3), (labels("York", 5), [False, True, False]):
        assert [one.right for one in score_document(spec, ("1", gold, fields))] == right


def test_the_schemas_that_other_tools_refused_are_read(test_data):
    nested, constrained = (
        parse_extractor((test_data / "faults" / name).read_bytes(), name)
        for name in ("nested_object.schema.json", "constraints.schema.json")
    )
    assert nested.field_names == ("carrier", "destination.street", "destination.city")
    assert constrained.field("quantity").minimum == "1"
