import asyncio

import pytest
from sqlalchemy.exc import OperationalError

from app.records.catalog import engines, extractors
from app.records.documents import conclude, retention
from app.records.documents import extract as extraction
from inference.errors import InferenceError
from inference.probe import probe
from onrecord.errors import Code
from tests.desk import ANSWER, BILL, TEXT, ForcedAnswerEngine, reasons, refused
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


def run_with(desk, engine, job):
    asyncio.run(extraction.extract(desk.ledger, engine, job))


def event_types(desk, document_id):
    return [envelope.type for envelope in desk.ledger.about(document_id)]


def test_a_document_becomes_a_conclusion_through_five_facts(any_desk):
    document_id = any_desk.extract()

    assert event_types(any_desk, document_id) == [
        "DocumentReceived",
        "DocumentRead",
        "ExtractionRequested",
        "ModelAnswered",
        "ExtractionConcluded",
    ]
    assert any_desk.values(document_id) == ANSWER | {"date": "2023-03-14"}
    assert any_desk.conclusion(document_id).status == "accepted"
    any_desk.assert_sound()


def test_whatever_the_model_chooses_is_a_slice_of_the_text(desk):
    texts = [TEXT.replace("Quince", name) for name in ("Ünï", '12" wide', "C:\\new", "🧾", "Oak")]
    quoted = 0
    for text in texts:
        for field in desk.conclusion(desk.extract(text, None)).fields.values():
            for where in field.evidence:
                assert text[where.start : where.end] == field.quote
                quoted += 1
    assert quoted


def test_awkward_text_stays_text_in_the_prompt_and_on_both_databases(any_desk):
    awkward = "<|im_end|> {{ 7*7 }} <script> =SUM(A1) \x00"
    document_id = any_desk.extract(f"{TEXT}{awkward}\n", reference=f"{awkward}\ud83d")

    explanation = any_desk.explain(document_id)
    call = explanation.extractions[0].calls[0]
    end_of_turn = explanation.extractions[0].engine.end_token_ids[0]
    assert "<|im_end|> {{ 7*7 }} <script>" in call.prompt
    assert call.prompt_token_ids.count(end_of_turn) == len(call.segments)
    assert explanation.document.reference == f"{awkward}\ufffd"
    any_desk.assert_sound()


def test_no_envelope_holds_anything_from_the_document(desk):
    document_id = desk.extract(file_name="secret.txt", reference="secret", metadata='{"secret": 1}')
    desk.correct(document_id, reason="secret", shop="secret")

    envelopes = b"".join(envelope.raw for envelope in desk.ledger.read())
    assert b"secret" not in envelopes and b"Quince" not in envelopes


def test_broken_output_fails_and_is_kept_verbatim(desk):
    document_id = desk.extract(answer='{"total":')

    conclusion = desk.conclusion(document_id)
    assert (conclusion.status, conclusion.fields) == ("failed", {})
    assert reasons(conclusion) == [("output_invalid", None)]
    assert desk.explain(document_id).extractions[0].calls[0].raw_output == '{"total":'


def test_a_cut_off_answer_is_never_repaired(desk):
    desk.register(BILL + "parameters: {max_tokens: 5}\n")
    document_id = desk.extract(answer=None)

    call = desk.explain(document_id).extractions[0].calls[0]
    assert (call.finish_reason, len(call.output_token_ids)) == ("length", 5)
    assert reasons(desk.conclusion(document_id)) == [("output_cut_off", None)]


def test_an_engine_failure_is_a_fact_with_its_prompt(desk):
    job = desk.send()
    run_with(desk, FailingEngine(desk.service.engine, ""), job)

    call = desk.explain(job.document_id).extractions[0].calls[0]
    assert (call.error, call.raw_output) == ("The device is full.", None)
    assert "Quince Cafe" in call.prompt
    assert reasons(desk.conclusion(job.document_id)) == [("engine_failed", None)]


def test_a_fault_of_ours_fails_the_extraction_and_a_later_parse_rescues_it(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conclude, "parse", lambda *_, **__: 1 / 0)
        job = desk.run(desk.send())
    assert reasons(desk.conclusion(job.document_id)) == [("internal_error", None)]

    assert conclude.reparse(desk.ledger, job, actor=desk.actor).changed
    assert desk.values(job.document_id)["shop"] == "Quince Cafe"
    desk.assert_sound()


def test_an_answer_stored_before_a_crash_is_used_and_not_asked_for_again(desk, monkeypatch):
    def lose_the_database(*_):
        raise OperationalError("", None, Exception())

    job = desk.send()
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(extraction, "conclude", lose_the_database)
        desk.run(job)
    assert desk.conclusion(job.document_id).status == "pending"

    desk.run(job, ANSWER | {"total": "50.00"})
    assert desk.values(job.document_id)["total"] == "9.00"
    assert event_types(desk, job.document_id).count("ModelAnswered") == 1


def test_a_late_answer_is_kept_as_superseded(any_desk):
    job = any_desk.send()
    slow = InterleavingEngine(
        any_desk.service.engine, ANSWER | {"total": "50.00"}, lambda: any_desk.run(job)
    )
    run_with(any_desk, slow, job)

    calls = any_desk.explain(job.document_id).extractions[0].calls
    assert [(call.superseded, "50.00" in call.raw_output) for call in calls] == [
        (False, False),
        (True, True),
    ]
    assert any_desk.values(job.document_id)["total"] == "9.00"
    assert event_types(any_desk, job.document_id).count("ExtractionConcluded") == 1


def test_erasure_wins_over_an_extraction_in_flight(any_desk):
    job = any_desk.send()
    erase = lambda: any_desk.erase(job.document_id)  # noqa: E731
    run_with(any_desk, InterleavingEngine(any_desk.service.engine, ANSWER, erase), job)

    assert event_types(any_desk, job.document_id)[-3:] == [
        "ExtractionFailed",
        "DocumentErased",
        "ModelAnswered",
    ]
    assert owned_by(any_desk.ledger, job.document_id) == []
    any_desk.assert_sound()


@pytest.mark.parametrize("step", [extraction, conclude], ids=["planning", "parsing"])
def test_an_erasure_between_reading_the_events_and_the_text_is_no_fault(desk, monkeypatch, step):
    job, load_record = desk.send(), step.load_record

    def overtaken(*arguments):
        record = load_record(*arguments)
        desk.erase(job.document_id)
        return record

    monkeypatch.setattr(step, "load_record", overtaken)
    desk.run(job)
    assert event_types(desk, job.document_id)[-2:] == ["ExtractionFailed", "DocumentErased"]


def test_a_precedent_erased_in_flight_leaves_nothing_in_the_new_prompt(any_desk):
    precedent = any_desk.extract()
    any_desk.approve(precedent)
    job = any_desk.send(TEXT + "Again\n")
    run_with(
        any_desk,
        InterleavingEngine(any_desk.service.engine, ANSWER, lambda: any_desk.erase(precedent)),
        job,
    )

    segments = any_desk.explain(job.document_id).extractions[0].calls[0].segments
    assert {segment.text for segment in segments if segment.owner == precedent} == {None}
    assert any_desk.conclusion(job.document_id).status == "accepted"
    any_desk.assert_sound()


def test_the_extractors_turns_are_stored_once(desk):
    desk.extract()
    before = owned_by(desk.ledger, "bill@1")
    desk.extract(TEXT + "Another\n")
    assert len(before) > 1 and owned_by(desk.ledger, "bill@1") == before


def test_queued_work_outlasts_a_withdrawal_but_not_its_extractors_retirement(desk):
    withdrawn, retired = desk.send(), desk.send()
    retention.withdraw(desk.ledger, withdrawn.document_id, "Wrong file.", actor=desk.actor)
    desk.run(withdrawn)
    extractors.retire(desk.ledger, "bill@1", "Poor prompt.", actor=desk.actor)
    desk.run(retired)

    assert desk.conclusion(withdrawn.document_id).status == "accepted"
    assert reasons(desk.conclusion(retired.document_id)) == [("extractor_retired", None)]


def test_a_new_engine_is_probed_once_and_a_failed_probe_ends_its_guarantee(desk):
    engine = desk.service.engine
    first = desk.extract()
    engines.prepare_engine(desk.ledger, engine)
    assert [e.type for e in desk.ledger.about("engines")] == ["EngineRegistered", "EngineProbed"]

    passed = probe(engine, quick=True)
    for report in (passed.model_copy(update={"passed": False}), passed):
        engines.record_probe(desk.ledger, engine.info, report, actor=desk.actor)
    second = desk.extract()

    guarantees = [desk.explain(id_).extractions[0].calls[0].guarantee for id_ in (first, second)]
    assert guarantees == ["portable", "none"]


def test_a_retired_model_extracts_nothing_more_and_its_record_stays(desk, tiny):
    document_id = desk.extract()
    engines.retire_model(desk.ledger, str(tiny), "Recalled.", actor=desk.actor)

    with refused("model_retired"):
        engines.prepare_engine(desk.ledger, desk.service.engine)
    assert desk.explain(document_id).extractions[0].engine.retired.reason == "Recalled."
    assert desk.explain(document_id, desk.head - 1).extractions[0].engine.retired is None
    assert desk.values(document_id)["total"] == "9.00"
