import re

from app.audit.explain.narration import SENTENCES, describe_change
from app.audit.verify.bundle_writer import make_bundle
from app.records.documents.review import revoke_approval
from app.state.changes import FieldChange
from ledger.format.events import EVENT_TYPES, DocumentEvent
from ledger.format.fields import Field
from tests.app.audit.verify.test_bundle import unzip


def table(*rows):
    cells = [{"name": found(name), "amount": found(amount)} for name, amount in rows]
    return found(cells)


def found(value):
    return Field(status="found", value=value)


def test_a_lists_changes_are_told_row_by_row():
    before = table(("Tea", "1"), ("Scone", "2"), ("Jam", "3"), ("Cream", "4"))
    after = table(("Scone", "2"), ("Jam", "3.50"), ("Cream", "4"), ("Tip", "5"))
    assert list(describe_change(FieldChange(field="items", before=before, after=after))) == [
        "items, row 1 removed: name Tea; amount 1",
        "items, row 2: amount 3 → 3.50",
        "items, row 4 added: name Tip; amount 5",
    ]


def test_every_event_of_a_document_has_a_sentence_that_its_data_fills():
    assert {x for x, kind in EVENT_TYPES.items() if issubclass(kind, DocumentEvent)} <= {*SENTENCES}
    for name, sentence in SENTENCES.items():
        assert {*re.findall(r"{(\w+)}", sentence)} <= EVENT_TYPES[name].model_fields.keys(), name


def test_a_report_opens_with_who_decided_and_who_approved(harness):
    def report():
        data = make_bundle(harness.ledger, harness.service.signer, document_id)
        page = unzip(data)["report.html"].decode()
        rows = re.findall(r"<tr>(.*?)</tr>", page.partition("</table>")[0], re.DOTALL)
        cells = [re.findall(r"<t[dh]>(.*?)</t[dh]>", row) for row in rows]
        return page, [[re.sub("<.*?>", "", cell) for cell in row] for row in cells]

    document_id = harness.extract()
    harness.correct(document_id, total="12.00")
    harness.approve(document_id)
    approval = harness.explain(document_id).events[-1]
    person = f"{approval.actor.name}, on {approval.time[:10]}"
    page, (headings, shop, _, total) = report()
    assert headings == ["Field", "Value", "Decided by", "Approved by"]
    assert shop == ["shop", "Quince Cafe", "the model", person]
    assert total == ["total", "12.00", person, person]
    assert "Corrected total: “Misread.”" in page and "FieldsCorrected" not in page

    revoke_approval(harness.ledger, document_id, "Too soon.", actor=harness.actor)
    assert report()[1][1][3] == "nobody"
