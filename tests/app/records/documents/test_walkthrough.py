"""One document's path through the operations, from upload to explanation."""

import asyncio

from app.audit.explain.explain import explain
from app.records.documents.extraction.extract import extract
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.review import correct
from app.records.documents.submission import read_submission
from tests.harness import ANSWER, TEXT, ForcedAnswerEngine


def test_a_document_goes_from_upload_to_explanation(harness):
    ledger, engine, actor = (
        harness.ledger,
        ForcedAnswerEngine(harness.service.engine, ANSWER),
        harness.actor,
    )

    submission = read_submission(TEXT.encode(), file_name="bill.txt")
    job = ingest(ledger, submission, ExtractionOptions("bill"), actor=actor)
    asyncio.run(extract(ledger, engine, job))
    correct(ledger, job.document_id, {"total": "50.00"}, "The deposit counts.", actor=actor)
    explanation = explain(ledger, job.document_id, field="total")

    assert [event.type for event in explanation.events] == [
        "DocumentReceived",
        "DocumentRead",
        "ExtractionRequested",
        "ModelAnswered",
        "ExtractionConcluded",
        "FieldsCorrected",
    ]
    assert explanation.answers[0].summary.endswith("The model's answer was: 9.00.")
