import pytest

from app.audit.compare.diff import diff
from tests.app.audit.compare.test_replay import run_with_drift
from tests.harness import ANSWER, BILL, TEXT, refused


def diff_one(harness, *sides, by="values"):
    [found] = diff(harness.ledger, *sides, *[None] * (2 - len(sides)), by)
    return found


def test_the_same_request_gives_no_difference(harness):
    document_id = harness.extract(answer=None)
    with refused("no_answer"):
        diff_one(harness, document_id)
    harness.reextract(document_id, None)

    found = diff_one(harness, document_id, by="tokens")
    assert (found.same, found.first_difference, found.causes) == (True, None, ())


def test_the_criterion_decides_what_is_the_same(harness):
    text = TEXT + "Paid 2023-03-14\n"
    document_id = harness.extract(text)
    harness.reextract(document_id, ANSWER | {"date": "2023-03-14"})

    same = {by: diff_one(harness, document_id, by=by).same for by in ("tokens", "text", "values")}
    first = diff_one(harness, document_id).first_difference
    assert same == {"tokens": False, "text": False, "values": True}
    assert (first.left.text, first.right.text) == ("1", "2")


@pytest.mark.parametrize(
    ("change", "cause"),
    [("instructions: Look hard.", "input"), ("parameters: {max_tokens: 300}", "sampling")],
)
def test_versions_are_compared_across_documents_with_the_cause(harness, change, cause):
    both, _ = harness.extract(), harness.extract()
    harness.register(f"{BILL}{change}\n")
    harness.reextract(both, ANSWER | {"total": "50.00"}, candidate=True)

    found = diff_one(harness, "bill@1", "bill@2")
    assert (found.document_id, found.same, found.causes) == (both, False, (cause,))
    assert [(change.field, change.after.value) for change in found.changes] == [("total", "50.00")]


def test_the_same_input_with_other_logits_is_numerics(harness):
    document_id = harness.extract(answer=None)
    first = harness.conclusion(document_id).extraction_id
    second = run_with_drift(harness, harness.request(document_id)).extraction_id
    assert diff_one(harness, first, second).causes == ("numerics",)
