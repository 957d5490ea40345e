from pathlib import Path

import pytest

from app.records.catalog import extractors
from tests.app.api.conftest import Client, problem
from tests.harness import ANSWER, BILL, TEXT, refused
from tests.released.steps import answering

WRONG = ANSWER | {"total": "50.00"}


@pytest.fixture
def tried(onrecord, harness):
    """Four documents with a candidate answer by bill@2: fixed, regressed, right and unreviewed."""
    Path("bill.yaml").write_text(f"{BILL}instructions: Look hard.\n")
    onrecord("extractors", "register", "bill.yaml", "--candidate")
    answers = (WRONG, ANSWER), (ANSWER, WRONG), (ANSWER, ANSWER), (WRONG, ANSWER)
    ids = [harness.extract(answer=old, reference=str(n)) for n, (old, _) in enumerate(answers)]
    for id_, (_, new) in zip(ids, answers, strict=True):
        harness.reextract(id_, new, extractor="bill@2", candidate=True)
    harness.correct(ids[0], total="9.00")
    harness.approve(ids[1])
    harness.approve(ids[2])
    return ids


def versions(harness, ids):
    return [harness.conclusion(id_).extractor_version for id_ in ids]


def live(harness):
    return extractors.resolve(harness.ledger, "bill").id


def test_diff_counts_what_a_version_fixes_and_regresses(onrecord, tried):
    lines = onrecord("diff", "bill@1", "bill@2", "--json").lines
    totals = [[r["outcome"] for r in line["reviewed"] if r["field"] == "total"] for line in lines]
    assert totals == [["fixed"], ["regressed"], ["unchanged"], []]

    summary = onrecord("diff", "bill@1", "bill@2", "--summary", "--json").json
    assert (summary["pairs"], summary["same"], summary["reviewed"]) == (4, 1, 3)
    assert summary["overall"] == {"fixed": 1, "regressed": 1, "unchanged": 5, "still_wrong": 0}
    assert "total: 50.00 → 9.00 (fixed)" in onrecord("diff", "bill@1", "bill@2").out


def test_a_version_is_promoted_and_rolled_back_without_a_model(
    onrecord, harness, tried, monkeypatch
):
    monkeypatch.setenv("ONRECORD_MODEL", "no-such-folder")
    listed = " ".join(onrecord("extractors", "list").out.split())
    assert "bill@1 live" in listed and "bill@2 candidate" in listed

    onrecord("promote", "bill@2", "--reference", "3", "--reason", "One first.")
    assert (versions(harness, tried), live(harness)) == ([1, 1, 1, 2], "bill@1")
    result = onrecord("promote", "bill@2", "--reason", "Better.")
    assert (versions(harness, tried), live(harness)) == ([2, 2, 2, 2], "bill@2")
    assert "Promoted 3 conclusions, with 1 for review" in result.out
    head = harness.head
    assert onrecord("promote", "bill@2", "--reason", "Again.", "--json").lines == []
    assert harness.head == head

    # A candidate that was never current is not what a rollback restores.
    harness.reextract(tried[3], ANSWER, extractor="bill@1", candidate=True)
    onrecord("rollback", "bill@2", "--reason", "Worse.")
    assert (versions(harness, tried), live(harness)) == ([1, 1, 1, 1], "bill@1")
    assert [harness.values(id_)["total"] for id_ in tried] == ["9.00", "9.00", "9.00", "50.00"]
    assert harness.conclusion(tried[1]).approved
    assert "no earlier version" in onrecord("rollback", "bill@1", "--reason", "No.", status=2).err
    assert "bill@1, bill@2" in onrecord("promote", "bill", "--reason", "Which?", status=2).err
    harness.assert_consistent()


def test_retiring_the_live_version_makes_no_candidate_live(onrecord, harness, tried):
    onrecord("promote", "bill@2", "--reason", "Better.")
    onrecord("rollback", "bill@2", "--reason", "Worse.")
    onrecord("extractors", "retire", "bill@1", "--reason", "Faulty.")
    with refused("extractor_retired") as caught:
        harness.send()
    assert "onrecord promote bill@2" in caught.value.detail
    assert "retired" in onrecord("promote", "bill@1", "--reason", "Back.", status=1).err
    onrecord("promote", "bill@2", "--reason", "The only one left.")
    assert live(harness) == "bill@2"


def test_a_name_that_has_only_ever_had_candidates_means_the_latest(onrecord, harness):
    Path("new.yaml").write_text(BILL.replace("bill", "new"))
    onrecord("extractors", "register", "new.yaml", "--candidate")
    assert extractors.resolve(harness.ledger, "new").id == "new@1"


def test_neither_training_nor_a_models_promotion_makes_a_candidate_live(onrecord, harness, tried):
    assert onrecord("train", "--extractor", "bill.yaml", "--json").json["extractor_version"] == 2
    onrecord("promote", harness.service.engine.info.model.name, "--reason", "The only one.")
    assert (versions(harness, tried), live(harness)) == ([1, 1, 1, 1], "bill@1")


def test_models_are_compared_promoted_and_rolled_back(onrecord, harness, monkeypatch):
    document_id = harness.extract(TEXT, WRONG)
    harness.correct(document_id, total="9.00")
    old, first = harness.service.engine.info.model.name, harness.conclusion(document_id)
    with answering(**ANSWER) as remote:
        for name, value in remote.items():
            monkeypatch.setenv(f"ONRECORD_{name.upper()}", value)
        candidate = onrecord("reextract", document_id, "--candidate", "--json").json

    assert onrecord("diff", old, "m-2026", "--summary", "--json").json["overall"]["fixed"] == 1
    assert "two models" in onrecord("diff", "bill@1", "m-2026", status=2).err
    promoted = onrecord("promote", "m-2026", "--reason", "Better.", "--json").json
    restored = onrecord("rollback", "m-2026", "--reason", "Slower.", "--json").json
    assert promoted["extraction_id"] == candidate["extraction_id"]
    assert restored["extraction_id"] == first.extraction_id


def test_the_routes_do_the_same_a_page_at_a_time(harness, tried):
    body = {"source": "bill@2", "reason": "Better."}
    with Client(harness, with_engine=False) as client:
        summary = client.get("/v1/diff/summary?left=bill@1&right=bill@2").json()
        assert summary["fields"]["total"]["regressed"] == 1
        refusal = client.post("/v1/promotions", json=body, headers=client.role("auditor"))
        assert problem(refusal) == (403, "forbidden")

        cursor = client.post("/v1/promotions?limit=3", json=body).json()["next_cursor"]
        assert versions(harness, tried) == [2, 2, 2, 1]
        client.post("/v1/promotions", params={"cursor": cursor}, json=body)
        assert (versions(harness, tried), live(harness)) == ([2, 2, 2, 2], "bill@1")
        version = client.post("/v1/extractors/bill@2/promotion", json={"reason": "Better."}).json()
        assert (version["candidate"], live(harness)) == (False, "bill@2")
        assert len(client.post("/v1/rollbacks", json=body).json()["items"]) == 4
        assert versions(harness, tried) == [1, 1, 1, 1]
