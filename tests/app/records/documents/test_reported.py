import asyncio
import csv
import io
import json
import zipfile
from pathlib import Path

from app.audit.compare import replay
from app.audit.compare.diff import diff
from app.audit.compare.impact import impact
from app.records.catalog import extractors
from app.records.catalog.controls import set_controls
from app.records.documents import reported, review
from app.records.documents.extraction.extract import extract
from app.records.documents.ingest import ExtractionOptions
from app.records.documents.submission import read_submission
from app.records.training.reviews import gather_reviews
from app.state.catalog import definition_of
from app.state.learning.held_out import held_out_answers
from ledger.format.contents import Contents
from onrecord import verifier
from tests.app.api.conftest import client, problem  # noqa: F401
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.console.conftest import Visitor
from tests.harness import ANSWER, BILL, TEXT, reasons, refused

CALL = {"model": "their-model", "prompt": "Give JSON.", "output": json.dumps(ANSWER)}


def report(harness, output=CALL["output"], extractor="bill"):
    return reported.report_with_file(
        harness.ledger,
        read_submission(TEXT.encode()),
        reported.make_report(**CALL | {"output": output}),
        ExtractionOptions(extractor),
        actor=harness.actor,
    )


def test_whoever_reported_an_answer_is_no_separate_approver(harness):
    set_controls(harness.ledger, "bill", {"separate_approver": True}, "Why.", actor=harness.actor)
    document_id = report(harness).document_id
    with refused("needs_other_approver"):
        harness.approve(document_id)
    assert review.approve(harness.ledger, document_id, "Seen.", actor="other").approved


def test_a_reported_answer_is_marked_reviewed_and_erased_like_any_other(any_harness):
    harness, output = any_harness, json.dumps(ANSWER | {"total": 90})
    document_id = report(harness, output).document_id

    conclusion, explanation = harness.conclusion(document_id), harness.explain(document_id)
    assert conclusion.reported and reasons(conclusion) == [("not_in_document", "total")]
    assert {(x.decided_by, x.confidence) for x in conclusion.fields.values()} == {
        ("reported", None)
    }
    [extraction] = explanation.extractions
    assert (extraction.engine, extraction.calls) == (None, ())
    assert (extraction.reported.raw_output, extraction.reported.guarantee) == (output, "none")
    assert extraction.reported.position in [x.position for x in explanation.proof.inclusions]
    assert "caller reported. The document does not hold it." in explanation.answers[2].summary
    assert explanation.fragility[0].chance is None

    corrected = harness.correct(document_id, total="9.00")
    assert (corrected.status, corrected.reported) == ("accepted", True)
    harness.erase(document_id)
    assert CALL["prompt"] not in harness.explain(document_id).model_dump_json()
    harness.assert_consistent()


def test_an_output_that_cannot_be_parsed_is_kept(harness):
    explanation = harness.explain(report(harness, "I cannot help with that.").document_id)
    assert reasons(explanation.conclusions[0]) == [("output_invalid", None)]
    assert explanation.extractions[0].reported.raw_output == "I cannot help with that."


def test_after_a_crash_a_worker_concludes_it_and_asks_no_model(harness, monkeypatch):
    monkeypatch.setattr(reported, "conclude", lambda *_, **__: None)
    job = report(harness)
    assert harness.conclusion(job.document_id).status == "pending"
    asyncio.run(extract(harness.ledger, None, job))
    assert harness.values(job.document_id)["total"] == "9.00"


def test_it_is_never_credited_to_a_model_that_ran_here(harness):
    version = harness.register(BILL.replace("review_below: 0", "max_error: 0.1"))
    job = report(harness)
    assert {code for code, _ in reasons(harness.conclusion(job.document_id))} == {"uncalibrated"}

    harness.approve(job.document_id)
    held_out = held_out_answers(harness.ledger, version, "any weights", {})
    assert (held_out.documents, held_out.unanswered) == ([], [job.document_id])
    bill = definition_of(extractors.resolve(harness.ledger, "bill"), Contents(harness.ledger.parts))
    [review] = gather_reviews(harness.ledger, bill)
    assert review.labels.keys() == ANSWER.keys() and review.generated == {}


def test_replay_diff_and_impact(harness):
    ledger, job = harness.ledger, report(harness)
    found = asyncio.run(replay.replay(*replay.find(ledger, job.extraction_id), None))
    assert (found.verdict, found.calls) == ("reported", ())
    assert [each.document_id for each in impact(ledger, model="their-model")] == [job.document_id]
    with refused("unknown_model"):
        impact(ledger, model="another")

    other = report(harness, json.dumps(ANSWER, indent=1)).extraction_id
    same = [
        next(diff(ledger, job.extraction_id, other, by)).same for by in ("tokens", "text", "values")
    ]
    assert same == [False, False, True]

    harness.reextract(job.document_id, ANSWER | {"total": "50.00"}, candidate=True)
    [compared] = diff(ledger, "their-model", harness.service.engine.info.model.name, "values")
    assert (compared.causes, [x.field for x in compared.changes]) == (("reported",), ["total"])
    with Visitor(harness) as visitor:
        visitor.sign_in("admin")
        page = visitor.get(f"/console/documents/{job.document_id}").text
        assert "What the caller reported" in page and "why they differ is not known" in page
        assert (
            "Reported by the caller"
            in visitor.get(f"/console/documents/{job.document_id}/review").text
        )


def test_over_rest(client):  # noqa: F811
    def send(key="a", **changes):
        return client.post(
            "/v1/reported-answers?extractor=bill",
            files={"file": ("bill.txt", TEXT)},
            data=CALL | {"parameters": '{"temperature": 0}'} | changes,
            headers={"Idempotency-Key": key},
        )

    first = send()
    assert (first.status_code, first.json()["status"]) == (201, "accepted")
    assert first.json()["reported"] and send().json() == first.json()
    assert problem(send(output="{}"))[1] == "idempotency_mismatch"
    for bad in ({"model": "a\nb"}, {"prompt": " "}, {"parameters": "[]"}):
        assert problem(send("b", **bad))[1] == "invalid_request"

    url = first.headers["Location"]
    second = client.post(f"{url}/reported-answers", json=CALL | {"candidate": True}).json()
    extractions = client.get(f"{url}/explanation").json()["extractions"]
    assert [each["current"] for each in extractions] == [True, False]
    assert extractions[1]["extraction_id"] == second["extraction_id"]
    assert extractions[0]["reported"]["parameters"] == {"temperature": 0}


def test_from_the_command_line_to_a_bundle_and_a_pack(onrecord):  # noqa: F811
    Path("bill.txt").write_text(TEXT)
    Path("prompt.txt").write_bytes(b"One.\r\nTwo.")
    Path("answer.txt").write_text(CALL["output"], encoding="utf-16")
    call = "--model", "their-model", "--prompt", "prompt.txt", "--answer", "answer.txt"
    done = onrecord("record", "bill.txt", "--extractor", "bill", *call, "--json").json
    document_id = done["document_id"]
    assert "accepted, reported by the caller" in onrecord("record", document_id, *call).out
    assert "did not see the call" in " ".join(onrecord("explain", document_id).out.split())
    [stored, _] = onrecord("explain", document_id, "--json").json["extractions"]
    assert stored["reported"]["prompt"] == "One.\r\nTwo."
    assert {x["verdict"] for x in onrecord("replay", "--all", "--json").lines} == {"reported"}

    key = onrecord("bundle", document_id, "-o", "b.zip", "--json").json["key"]
    onrecord("pack", "--since", "2000-01-01", "--sample", 1, "--seed", "s", "-o", "p.zip")
    for name, status in {"b.zip": 1, "p.zip": 0}.items():
        onrecord("verify", name, "--key", key)
        onrecord("replay", name, status=status)
        assert verifier.main([name, "--key", key]) == 0
    with zipfile.ZipFile("b.zip") as bundle, zipfile.ZipFile("p.zip") as pack:
        assert b"guarantees nothing of it" in bundle.read("report.html")
        assert b"guarantees nothing of it" in pack.read("sample/1.html")
        rows = csv.DictReader(io.StringIO(pack.read("schedule.csv").decode()))
        assert {row["decided_by"] for row in rows} == {"reported"}
