import asyncio

import pytest

from app.audit.compare import replay
from app.audit.compare.impact import impact
from app.audit.search.statistics import count_depending_on
from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.queue.protocol import Job
from app.records.catalog.other_engines import OtherEngines
from app.records.documents import conclude
from app.records.documents.extraction.extract import extract
from app.settings import Settings
from app.state.record import load_record
from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from onrecord.errors import Code
from tests.app.records.documents.extraction.test_extract import FailingEngine, event_types
from tests.harness import ANSWER, BILL, TEXT, ForcedAnswerEngine, reasons
from tests.inference.tiny import tiny_model

CASCADE = BILL + "cascade: large\n"
# No label names the total, so no rule removes the model's doubt.
UNLABELLED = TEXT.replace("Total", "Paid")
NO_TOTAL = ANSWER | {"total": None}


class DoubtfulEngine(ForcedAnswerEngine):
    """Reports a margin of 0 on the token `9`, so that a total of 9.00 has half the confidence."""

    async def generate(self, request):
        answer = await super().generate(request)
        close = {
            "margin": 0.0,
            "runner_up": answer.steps[0].chosen.model_copy(update={"text": "5"}),
        }
        steps = [s.model_copy(update=close) if "9" in s.chosen.text else s for s in answer.steps]
        return answer.model_copy(update={"steps": tuple(steps)})


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    model = tiny_model(tmp_path_factory.mktemp("large"), seed=5)
    engine = open_engine(EngineOptions(model=str(model), threads=1))
    yield engine
    engine.close()


def run(harness, first, second, definition=CASCADE, job=None):
    harness.register(definition)
    job = job or harness.send(UNLABELLED)
    if isinstance(first, dict):
        first = ForcedAnswerEngine(harness.service.engine, first)
    others = OtherEngines(harness.ledger, {"large": second} if second else {})
    # A probe needs the engine's own answers.
    others._prepare = lambda _, open_engine: open_engine()
    asyncio.run(extract(harness.ledger, first, job, others))
    return job.document_id


def never():
    raise AssertionError("The second model was loaded.")


def test_a_second_model_is_not_loaded_while_nothing_is_in_doubt(harness):
    document_id = run(harness, ANSWER, never)

    assert harness.conclusion(document_id).status == "accepted"
    assert harness.ledger.about(document_id)[2].event.cascade_model == "large"


@pytest.mark.parametrize(
    ("total", "flagged"), [("9.00", []), ("50.00", ["low_confidence", "answers_disagree"])]
)
def test_agreement_settles_a_doubt_and_disagreement_means_review(harness, large, total, flagged):
    first = DoubtfulEngine(harness.service.engine, ANSWER)
    definition = CASCADE.replace("review_below: 0", "review_below: 0.9")
    second = ForcedAnswerEngine(large, ANSWER | {"total": total})
    document_id = run(harness, first, lambda: second, definition)

    conclusion = harness.conclusion(document_id)
    assert reasons(conclusion) == [(code, "total") for code in flagged]
    stages = conclusion.fields["total"].stages
    assert [(each.stage, each.answer.value) for each in stages] == [
        ("generation", "9.00"),
        ("second_model", total),
    ]
    assert {each.answer.decided_by for each in stages} == {"model"}
    assert conclusion.fields["date"].stages == ()
    explanation = harness.explain(document_id, field="total")
    assert "the second model was asked" in explanation.answers[0].summary
    last = explanation.extractions[0].calls[-1]
    assert (last.stage, last.model) == ("second_model", large.info.model.name)
    assert last.context.fields == ("total",)
    job = Job(document_id, conclusion.extraction_id)
    assert not conclude.reparse(harness.ledger, job, actor=harness.actor).changed


def test_both_answers_replay_from_a_bundle_and_count_for_impact(any_harness, large):
    harness, ledger = any_harness, any_harness.ledger
    first = harness.service.engine
    definition = CASCADE.replace("review_below: 0", "review_below: 1")
    document_id = run(harness, first, lambda: large, definition)

    record = open_bundle(make_bundle(ledger, harness.service.signer, document_id)).record
    [(_, extraction)] = replay.answered(record)
    engines = {each.info.fingerprint: each for each in (first, large)}
    done = asyncio.run(replay.replay(record, extraction, lambda info: engines[info.fingerprint]))
    assert len(done.calls) > 1 and done.verdict == "identical"
    assert [x.document_id for x in impact(ledger, model=large.info.model.name)] == [document_id]
    assert count_depending_on(ledger, [extraction.calls[-1].event.engine_id]) == 1
    harness.assert_consistent()


@pytest.mark.parametrize("kind", [FailingEngine, ForcedAnswerEngine])
def test_a_second_model_that_fails_leaves_the_field_to_a_person(harness, large, kind):
    document_id = run(harness, NO_TOTAL, lambda: kind(large, "nonsense"))

    assert reasons(harness.conclusion(document_id)) == [("missing", "total")]
    assert "SecondModelAnswered" in event_types(harness, document_id)
    assert harness.explain(document_id).fragility


def test_an_attempt_that_stopped_between_stages_is_not_concluded_as_it_is(harness, large):
    def dying():
        raise asyncio.CancelledError

    harness.register(CASCADE)
    job = harness.send()
    with pytest.raises(asyncio.CancelledError):
        run(harness, NO_TOTAL, dying, job=job)
    run(harness, NO_TOTAL, lambda: ForcedAnswerEngine(large, ANSWER), job=job)

    conclusion = harness.conclusion(job.document_id)
    assert conclusion.fields["total"].value == "9.00"
    assert reasons(conclusion) == [("answers_disagree", "total")]


def test_an_extractor_can_name_only_what_the_operator_offers(harness, large):
    document_id = run(harness, ANSWER, None, BILL + f"cascade: {large.info.model.name}\n")

    [reason] = harness.conclusion(document_id).reasons
    assert reason.code == "model_unavailable" and "ONRECORD_CASCADE_MODELS" in reason.detail
    assert len(load_record(harness.ledger, document_id).engines) == 1


def test_only_an_absent_server_is_done_without(harness):
    def failing(code):
        def open_engine():
            raise InferenceError(code, "No.")

        return OtherEngines(harness.ledger, {"large": open_engine})

    assert failing(Code.SERVER_UNAVAILABLE).second("large") is None
    with pytest.raises(InferenceError):
        failing(Code.MODEL_UNAVAILABLE).second("large")


def test_one_servers_key_never_goes_to_the_other():
    first = {"engine": "openai", "engine_url": "http://first.test", "engine_key": "secret"}

    same = Settings(**first).cascade_options("qwen3:32b")
    assert (same.engine, same.model, same.key) == ("openai", "qwen3:32b", "secret")
    other = Settings(**first, cascade_url="http://second.test").cascade_options("openai:m")
    assert (other.model, other.url, other.key) == ("m", "http://second.test", None)


def test_a_second_engine_that_has_hung_leaves_the_extraction_pending(harness, large):
    class HungEngine(ForcedAnswerEngine):
        is_alive = False

        async def generate(self, request):
            raise InferenceError(Code.ENGINE_CLOSED, "the engine made no progress.")

    harness.register(CASCADE)
    job = harness.send()
    with pytest.raises(InferenceError, match="no progress"):
        run(harness, NO_TOTAL, lambda: HungEngine(large, None), job=job)
    assert harness.conclusion(job.document_id).status == "pending"
