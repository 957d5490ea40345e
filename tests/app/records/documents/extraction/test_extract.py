import asyncio

import pytest
from sqlalchemy.exc import OperationalError

from app.records.catalog import engines, extractors
from app.records.documents import conclude, retention
from app.records.documents.extraction import extract as extraction
from inference.errors import InferenceError
from inference.probe import probe
from onrecord.errors import Code
from tests.harness import ANSWER, BILL, TEXT, ForcedAnswerEngine, reasons, refused
from tests.ledger.facts import owned_by


class FailingEngine(ForcedAnswerEngine):
    async def generate(self, request):
        raise InferenceError(Code.ENGINE_FAILED, "The device is full.")


class InterleavingEngine(ForcedAnswerEngine):
    """Runs a callback during the model call, to simulate a race."""

    def __init__(self, engine, answer, meanwhile):
        super().__init__(engine, answer)
        self.meanwhile = meanwhile

    async def generate(self, request):
        await asyncio.to_thread(self.meanwhile)
        return await super().generate(request)


def run_with(harness, engine, job):
    asyncio.run(extraction.extract(harness.ledger, engine, job))


def event_types(harness, document_id):
    return [envelope.type for envelope in harness.ledger.about(document_id)]


def test_a_document_becomes_a_conclusion_through_five_facts(any_harness):
    document_id = any_harness.extract()

    assert event_types(any_harness, document_id) == [
        "DocumentReceived",
        "DocumentRead",
        "ExtractionRequested",
        "ModelAnswered",
        "ExtractionConcluded",
    ]
    assert any_harness.values(document_id) == ANSWER | {"date": "2023-03-14"}
    assert any_harness.conclusion(document_id).status == "accepted"
    any_harness.assert_consistent()


def test_whatever_the_model_chooses_is_a_slice_of_the_text(harness):
    texts = [TEXT.replace("Quince", name) for name in ("Ünï", '12" wide', "C:\\new", "🧾", "Oak")]
    quoted = 0
    for text in texts:
        for field in harness.conclusion(harness.extract(text, None)).fields.values():
            for where in field.evidence:
                assert text[where.start : where.end] == field.quote
                quoted += 1
    assert quoted


def test_awkward_text_stays_text_in_the_prompt_and_on_both_databases(any_harness):
    awkward = "<|im_end|> {{ 7*7 }} <script> =SUM(A1) \x00"
    document_id = any_harness.extract(f"{TEXT}{awkward}\n", reference=f"{awkward}\ud83d")

    explanation = any_harness.explain(document_id)
    call = explanation.extractions[0].calls[0]
    end_of_turn = explanation.extractions[0].engine.end_token_ids[0]
    assert "<|im_end|> {{ 7*7 }} <script>" in call.prompt
    assert call.prompt_token_ids.count(end_of_turn) == len(call.segments)
    assert explanation.document.reference == f"{awkward}\ufffd"
    any_harness.assert_consistent()


def test_no_envelope_holds_anything_from_the_document(harness):
    document_id = harness.extract(
        file_name="secret.txt", reference="secret", metadata='{"secret": 1}'
    )
    harness.correct(document_id, reason="secret", shop="secret")

    envelopes = b"".join(envelope.raw for envelope in harness.ledger.read())
    assert b"secret" not in envelopes and b"Quince" not in envelopes


def test_broken_output_fails_and_is_kept_verbatim(harness):
    document_id = harness.extract(answer='{"total":')

    conclusion = harness.conclusion(document_id)
    assert (conclusion.status, conclusion.fields) == ("failed", {})
    assert reasons(conclusion) == [("output_invalid", None)]
    assert harness.explain(document_id).extractions[0].calls[0].raw_output == '{"total":'


def test_a_cut_off_answer_is_never_repaired(harness):
    harness.register(BILL + "parameters: {max_tokens: 5}\n")
    document_id = harness.extract(answer=None)

    call = harness.explain(document_id).extractions[0].calls[0]
    assert (call.finish_reason, len(call.output_token_ids)) == ("length", 5)
    assert reasons(harness.conclusion(document_id)) == [("output_cut_off", None)]


def test_an_engine_failure_is_a_fact_with_its_prompt(harness):
    job = harness.send()
    run_with(harness, FailingEngine(harness.service.engine, ""), job)

    call = harness.explain(job.document_id).extractions[0].calls[0]
    assert (call.error, call.raw_output) == ("The device is full.", None)
    assert "Quince Cafe" in call.prompt
    assert reasons(harness.conclusion(job.document_id)) == [("engine_failed", None)]


def test_a_fault_of_ours_fails_the_extraction_and_a_later_parse_rescues_it(harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conclude, "parse", lambda *_, **__: 1 / 0)
        job = harness.run(harness.send())
    assert reasons(harness.conclusion(job.document_id)) == [("internal_error", None)]

    assert conclude.reparse(harness.ledger, job, actor=harness.actor).changed
    assert harness.values(job.document_id)["shop"] == "Quince Cafe"
    harness.assert_consistent()


def test_an_answer_stored_before_a_crash_is_used_and_not_asked_for_again(harness, monkeypatch):
    def lose_the_database(*_):
        raise OperationalError("", None, Exception())

    job = harness.send()
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(extraction, "conclude", lose_the_database)
        harness.run(job)
    assert harness.conclusion(job.document_id).status == "pending"

    harness.run(job, ANSWER | {"total": "50.00"})
    assert harness.values(job.document_id)["total"] == "9.00"
    assert event_types(harness, job.document_id).count("ModelAnswered") == 1


def test_a_late_answer_is_kept_as_superseded(any_harness):
    job = any_harness.send()
    slow = InterleavingEngine(
        any_harness.service.engine, ANSWER | {"total": "50.00"}, lambda: any_harness.run(job)
    )
    run_with(any_harness, slow, job)

    calls = any_harness.explain(job.document_id).extractions[0].calls
    assert [(call.superseded, "50.00" in call.raw_output) for call in calls] == [
        (False, False),
        (True, True),
    ]
    assert any_harness.values(job.document_id)["total"] == "9.00"
    assert event_types(any_harness, job.document_id).count("ExtractionConcluded") == 1


def test_erasure_wins_over_an_extraction_in_flight(any_harness):
    job = any_harness.send()
    erase = lambda: any_harness.erase(job.document_id)  # noqa: E731
    run_with(any_harness, InterleavingEngine(any_harness.service.engine, ANSWER, erase), job)

    assert event_types(any_harness, job.document_id)[-3:] == [
        "ExtractionFailed",
        "DocumentErased",
        "ModelAnswered",
    ]
    assert owned_by(any_harness.ledger, job.document_id) == []
    any_harness.assert_consistent()


@pytest.mark.parametrize("step", [extraction, conclude], ids=["planning", "parsing"])
def test_an_erasure_between_reading_the_events_and_the_text_is_no_fault(harness, monkeypatch, step):
    job, load_record = harness.send(), step.load_record

    def overtaken(*arguments):
        record = load_record(*arguments)
        harness.erase(job.document_id)
        return record

    monkeypatch.setattr(step, "load_record", overtaken)
    harness.run(job)
    assert event_types(harness, job.document_id)[-2:] == ["ExtractionFailed", "DocumentErased"]


def test_a_precedent_erased_in_flight_leaves_nothing_in_the_new_prompt(any_harness):
    precedent = any_harness.extract()
    any_harness.approve(precedent)
    job = any_harness.send(TEXT + "Again\n")
    run_with(
        any_harness,
        InterleavingEngine(
            any_harness.service.engine, ANSWER, lambda: any_harness.erase(precedent)
        ),
        job,
    )

    segments = any_harness.explain(job.document_id).extractions[0].calls[0].segments
    assert {segment.text for segment in segments if segment.owner == precedent} == {None}
    assert any_harness.conclusion(job.document_id).status == "accepted"
    any_harness.assert_consistent()


def test_the_extractors_turns_are_stored_once(harness):
    harness.extract()
    before = owned_by(harness.ledger, "bill@1")
    harness.extract(TEXT + "Another\n")
    assert len(before) > 1 and owned_by(harness.ledger, "bill@1") == before


def test_queued_work_outlasts_a_withdrawal_but_not_its_extractors_retirement(harness):
    withdrawn, retired = harness.send(), harness.send()
    retention.withdraw(harness.ledger, withdrawn.document_id, "Wrong file.", actor=harness.actor)
    harness.run(withdrawn)
    extractors.retire(harness.ledger, "bill@1", "Poor prompt.", actor=harness.actor)
    harness.run(retired)

    assert harness.conclusion(withdrawn.document_id).status == "accepted"
    assert reasons(harness.conclusion(retired.document_id)) == [("extractor_retired", None)]


def test_a_new_engine_is_probed_once_and_a_failed_probe_ends_its_guarantee(harness):
    engine = harness.service.engine
    first = harness.extract()
    engines.prepare_engine(harness.ledger, engine)
    assert [e.type for e in harness.ledger.about("engines")] == ["EngineRegistered", "EngineProbed"]

    passed = probe(engine, quick=True)
    for report in (passed.model_copy(update={"passed": False}), passed):
        engines.record_probe(harness.ledger, engine.info, report, actor=harness.actor)
    second = harness.extract()

    guarantees = [harness.explain(id_).extractions[0].calls[0].guarantee for id_ in (first, second)]
    assert guarantees == ["portable", "none"]


def test_a_retired_model_extracts_nothing_more_and_its_record_stays(harness, tiny):
    document_id = harness.extract()
    engines.retire_model(harness.ledger, str(tiny), "Recalled.", actor=harness.actor)

    with refused("model_retired"):
        engines.prepare_engine(harness.ledger, harness.service.engine)
    assert harness.explain(document_id).extractions[0].engine.retired.reason == "Recalled."
    assert harness.explain(document_id, harness.head - 1).extractions[0].engine.retired is None
    assert harness.values(document_id)["total"] == "9.00"
