import json
from pathlib import Path

import pytest

from app.cli import scratch
from tests.harness import TEXT


@pytest.fixture
def reviewed(harness):
    """An approved document, a copy of it, a corrected one, and one that nobody reviewed."""
    approved, copy = harness.extract(), harness.extract(TEXT.replace("\n", "\r\n"))
    corrected, _ = harness.extract(TEXT + "Second\n"), harness.extract(TEXT + "Third\n")
    harness.approve(approved)
    harness.approve(copy)
    harness.correct(corrected, total="50.00")
    return approved, copy, corrected


def counts(result):
    return {name: score["count"] for name, score in result.lines[-1]["summary"]["fields"].items()}


def test_with_no_file_reviewed_documents_are_scored_and_none_learns_from_itself(
    onrecord, harness, reviewed, monkeypatch
):
    approved, copy, corrected = reviewed
    trials, run_trial, head = [], scratch.run_trial, harness.head

    def watched(trial, examples, documents):
        trials.append(({each.id for each in examples}, {each.id for each in documents}))
        return run_trial(trial, examples, documents)

    monkeypatch.setattr(scratch, "run_trial", watched)
    result = onrecord("eval", "--extractor", "bill", "--json")

    copies, other = {approved, copy}, {corrected}
    assert trials in ([(copies, other), (other, copies)], [(other, copies), (copies, other)])
    assert counts(result) == {"shop": 2, "date": 2, "total": 3}
    wanted = {approved: "9.00", copy: "9.00", corrected: "50.00"}
    right = [line["fields"]["total"]["value"] == wanted[line["id"]] for line in result.lines[:-1]]
    assert result.lines[-1]["summary"]["fields"]["total"]["accuracy"] == sum(right) / 3
    assert harness.head == head


def test_an_export_gives_its_reviewed_values_as_labels(onrecord, harness, reviewed):
    onrecord("export", "-o", "all.jsonl")
    harness.erase(reviewed[1])
    result = onrecord("eval", "all.jsonl", "--extractor", "bill", "--json")
    assert counts(result) == {"shop": 1, "date": 1, "total": 2}
    assert "Left out 2 lines" in result.err

    line = json.loads(Path("all.jsonl").read_text().splitlines()[0])
    Path("other.jsonl").write_text(json.dumps(line | {"document_id": "doc_elsewhere"}))
    refusal = onrecord("eval", "other.jsonl", "--extractor", "bill", status=2)
    assert "this ledger has no doc_elsewhere" in refusal.err


def test_a_ledger_without_reviews_says_so(onrecord):
    assert "Nobody has reviewed" in onrecord("eval", "--extractor", "bill", status=2).err
