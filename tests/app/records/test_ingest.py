from concurrent.futures import ThreadPoolExecutor

import pytest

from app.extraction.builtin import built_in
from app.extraction.definition import parse_extractor
from app.records.catalog import extractors
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from onrecord.errors import LedgerError
from tests.desk import BILL, TEXT, refused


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


@pytest.mark.parametrize(
    "metadata", ["[1]", "{", '{"a": NaN}', '{"a":' * 20 + "1" + "}" * 20, "[" * 9000, " " * 20_000]
)
def test_bad_metadata_is_refused(metadata):
    with refused("invalid_request"):
        read_submission(b"Total 9.00", metadata=metadata)


def test_a_refusal_names_the_file():
    with refused("empty") as caught:
        read_submission(b"", file_name="scan.txt")
    assert caught.value.detail.startswith("scan.txt: ")


def test_nothing_is_stored_for_an_unknown_extractor_or_locale(desk):
    before = desk.ledger.size()
    with refused("unknown_extractor") as caught:
        desk.send(extractor="bil")
    with refused("unknown_locale"):
        send(desk, None, order=ExtractionOptions("bill", locale="xx_YY"))
    assert "bill" in caught.value.detail and desk.ledger.size() == before


def test_only_a_changed_extractor_is_a_new_version(desk):
    shop = "  shop: {type: text, max_length: 30}\n"
    reordered = BILL.replace(shop, "") + shop
    assert [desk.register(source).id for source in (BILL, reordered, reordered, BILL)] == [
        "bill@1",
        "bill@2",
        "bill@2",
        "bill@3",
    ]


def test_a_name_means_its_latest_version_in_service(desk):
    second = BILL + "description: second\n"
    desk.register(second)
    assert extractors.resolve(desk.ledger, "bill").id == "bill@2"

    extractors.retire(desk.ledger, "bill@2", "Worse.", actor=desk.actor)
    assert extractors.resolve(desk.ledger, "bill").id == "bill@1"
    with refused("extractor_retired"):
        desk.send(extractor="bill@2")
    with refused("extractor_retired"):
        desk.register(second)


def test_an_upgraded_built_in_is_a_new_version_unless_its_name_was_taken_over(desk, monkeypatch):
    def ship(description):
        changed = built_in("receipt").model_copy(update={"description": description})
        monkeypatch.setattr(extractors, "built_in", lambda _: changed)
        return extractors.resolve(desk.ledger, "receipt").id

    assert [ship("a"), ship("a"), ship("b")] == ["receipt@1", "receipt@1", "receipt@2"]
    desk.register(BILL.replace("bill", "receipt"))
    assert ship("c") == "receipt@3"


def test_a_re_extraction_keeps_the_documents_locale(desk):
    document_id = send(desk, None, order=ExtractionOptions("bill", locale="en-US")).document_id
    desk.request(document_id)
    assert [each.locale for each in desk.explain(document_id).extractions] == ["en_US", "en_US"]


def test_a_candidate_version_is_not_what_its_name_means_until_it_is_registered_for_real(desk):
    trial = parse_extractor(f"{BILL}description: trial".encode(), "trial.yaml")

    def register(candidate):
        version = extractors.register(desk.ledger, trial, actor=desk.actor, candidate=candidate)
        return version.id, extractors.resolve(desk.ledger, "bill").id

    assert register(True) == register(True) == ("bill@2", "bill@1")
    assert register(False) == register(False) == ("bill@3", "bill@3")
    extractors.retire(desk.ledger, "bill@2", "Only a trial.", actor=desk.actor)
    assert register(False) == ("bill@3", "bill@3")


def test_no_event_can_hold_what_a_projection_could_not(any_desk):
    with pytest.raises(LedgerError, match="NUL"):
        any_desk.request(any_desk.send().document_id, model="a\x00")
    any_desk.assert_sound()
