from concurrent.futures import ThreadPoolExecutor

import pytest

from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from onrecord.errors import LedgerError
from tests.desk import TEXT, refused


def send(desk, key, text=TEXT, order=ExtractionOptions("bill"), actor=None, **label):  # noqa: B008
    submission = read_submission(text.encode(), **label)
    return ingest(desk.ledger, submission, order, actor=actor or desk.actor, idempotency_key=key)


def test_racing_requests_with_one_key_store_one_document(any_desk):
    before = any_desk.ledger.size()
    with ThreadPoolExecutor(8) as pool:
        jobs = set(pool.map(lambda _: send(any_desk, "k"), range(8)))
    assert (len(jobs), any_desk.ledger.size() - before) == (1, 3)


@pytest.mark.parametrize(
    "change",
    [
        {"text": TEXT + "more"},
        {"reference": "other"},
        {"order": ExtractionOptions("receipt")},
        {"order": ExtractionOptions("bill", locale="de_DE")},
    ],
)
def test_a_key_is_not_reused_for_another_request(desk, change):
    send(desk, "k")
    with refused("idempotency_mismatch"):
        send(desk, "k", **change)


def test_callers_do_not_share_keys(desk):
    assert send(desk, "k") != send(desk, "k", actor="key_other")


def test_nothing_is_stored_for_an_unknown_extractor_or_locale(desk):
    before = desk.ledger.size()
    with refused("unknown_extractor") as caught:
        desk.send(extractor="bil")
    with refused("unknown_locale"):
        send(desk, None, order=ExtractionOptions("bill", locale="xx_YY"))
    assert "bill" in caught.value.detail and desk.ledger.size() == before


def test_a_re_extraction_keeps_the_documents_locale(desk):
    document_id = send(desk, None, order=ExtractionOptions("bill", locale="en-US")).document_id
    desk.request(document_id)
    assert [each.locale for each in desk.explain(document_id).extractions] == ["en_US", "en_US"]


def test_no_event_can_hold_what_a_projection_could_not(any_desk):
    with pytest.raises(LedgerError, match="NUL"):
        any_desk.request(any_desk.send().document_id, model="a\x00")
    any_desk.assert_sound()
