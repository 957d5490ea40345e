from concurrent.futures import ThreadPoolExecutor

import pytest

from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from onrecord.errors import LedgerError
from tests.harness import TEXT, refused


def send(harness, key, text=TEXT, order=ExtractionOptions("bill"), actor=None, **label):  # noqa: B008
    submission = read_submission(text.encode(), **label)
    return ingest(
        harness.ledger, submission, order, actor=actor or harness.actor, idempotency_key=key
    )


def test_racing_requests_with_one_key_store_one_document(any_harness):
    before = any_harness.ledger.size()
    with ThreadPoolExecutor(8) as pool:
        jobs = set(pool.map(lambda _: send(any_harness, "k"), range(8)))
    assert (len(jobs), any_harness.ledger.size() - before) == (1, 3)


@pytest.mark.parametrize(
    "change",
    [
        {"text": TEXT + "more"},
        {"reference": "other"},
        {"order": ExtractionOptions("receipt")},
        {"order": ExtractionOptions("bill", locale="de_DE")},
    ],
)
def test_a_key_is_not_reused_for_another_request(harness, change):
    send(harness, "k")
    with refused("idempotency_mismatch"):
        send(harness, "k", **change)


def test_callers_do_not_share_keys(harness):
    assert send(harness, "k") != send(harness, "k", actor="key_other")


def test_nothing_is_stored_for_an_unknown_extractor_or_locale(harness):
    before = harness.ledger.size()
    with refused("unknown_extractor") as caught:
        harness.send(extractor="bil")
    with refused("unknown_locale"):
        send(harness, None, order=ExtractionOptions("bill", locale="xx_YY"))
    assert "bill" in caught.value.detail and harness.ledger.size() == before


def test_a_re_extraction_keeps_the_documents_locale(harness):
    document_id = send(harness, None, order=ExtractionOptions("bill", locale="en-US")).document_id
    harness.request(document_id)
    assert [each.locale for each in harness.explain(document_id).extractions] == ["en_US", "en_US"]


def test_no_event_can_hold_what_a_projection_could_not(any_harness):
    with pytest.raises(LedgerError, match="NUL"):
        any_harness.request(any_harness.send().document_id, model="a\x00")
    any_harness.assert_consistent()
