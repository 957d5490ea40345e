from app.audit.compare.diff import diff
from app.queue.protocol import Job
from app.records.documents.conclude import reparse
from tests.app.console.conftest import Visitor, send_file
from tests.app.reading.e_invoices import IBAN, UBL, factur_x

PARTLY = """
name: partly
review_below: 0
fields:
  total: {type: money, term: BT-112}
  sold: {type: text}
"""


def test_the_built_in_invoice_needs_no_model_for_an_e_invoice(harness):
    document_id = harness.extract(UBL, extractor="invoice")
    values, explanation = harness.values(document_id), harness.explain(document_id)
    items = [[cell.value for cell in row.values()] for row in values.pop("items")]
    assert items == [["Oak door", "2.000", "480.00", "960.00"], ["Delivery", None, None, "40.00"]]
    assert values == {
        "invoice_number": "LJ-1042",
        "date": "2024-03-04",
        "due_date": "2024-04-03",
        "seller": "Larch & Söhne GmbH",
        "buyer": "Alder Ltd",
        "net": "1000.00",
        "tax": "190.00",
        "total": "1190.00",
        "currency": "EUR",
        "iban": IBAN,
        "order_number": None,
        "is_credit_note": False,
    }
    assert harness.conclusion(document_id).status == "accepted"
    assert {answer.decided_by for answer in explanation.answers} == {"document"}
    [extraction] = explanation.extractions
    assert (extraction.calls, extraction.engine) == ((), None)
    job = Job(document_id, extraction.extraction_id)
    assert not reparse(harness.ledger, job, actor=harness.actor).changed
    harness.reextract(document_id)
    [compared] = diff(harness.ledger, document_id, None, "values")
    assert (compared.same, compared.causes) == (True, ())
    harness.assert_consistent()


def test_the_model_is_asked_for_the_rest_and_shown_only_the_page(harness):
    harness.register(PARTLY)
    job = harness.run(send_file(harness, factur_x(), "partly"), {"sold": "Oak door"})
    fields = harness.conclusion(job.document_id).fields
    assert [(one.value, one.decided_by) for one in fields.values()] == [
        ("1190.00", "document"),
        ("Oak door", "model"),
    ]
    [call] = harness.explain(job.document_id).extractions[0].calls
    assert call.context.fields == ("sold",)
    assert "Oak door" in call.prompt
    assert "CII" not in call.prompt


def test_the_console_shows_it_and_a_person_can_overrule_it(harness):
    document_id = harness.run(send_file(harness, factur_x(), "invoice")).document_id
    with Visitor(harness) as visitor:
        visitor.sign_in("admin")
        page = visitor.get(f"/console/documents/{document_id}").text
    assert ("/pages/1" in page, "/pages/2" in page) == (True, False)
    harness.correct(document_id, buyer="Alder & Co")
    assert harness.conclusion(document_id).fields["buyer"].decided_by == "person"
    [buyer] = harness.explain(document_id, field="buyer").answers
    assert "The document's own answer was" in buyer.summary
