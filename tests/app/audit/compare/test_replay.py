import asyncio
import contextlib
import shutil

import pytest

from app.audit.compare import replay
from app.records.catalog import engines
from app.records.documents.extraction.extract import extract
from app.settings import Settings
from app.wiring import Engines, open_service
from inference.probe import probe
from tests.harness import TEXT, ForcedAnswerEngine, Harness, open_harness, refused
from tests.inference.tiny import tiny_model


class DriftingEngine(ForcedAnswerEngine):
    """Reports other logits from its third step on, as an engine on other arithmetic would."""

    async def generate(self, request):
        answer = await self._engine.generate(request)
        drifted = [step.model_copy(update={"logits_digest": "0"}) for step in answer.steps[2:]]
        steps = (*answer.steps[:2], *drifted)
        return answer.model_copy(update={"steps": steps, "logits_digest": "0"})


def run_with_drift(harness, job):
    asyncio.run(extract(harness.ledger, DriftingEngine(harness.service.engine, ""), job))
    return job


def replay_document(harness, document_id, source=None):
    found = replay.find(harness.ledger, harness.conclusion(document_id).extraction_id)
    return asyncio.run(replay.replay(*found, source or harness.service.engines.matching))


def test_an_answer_replays_to_the_same_bits_and_appends_nothing(harness):
    document_id = harness.extract(answer=None)
    head, done = harness.head, replay_document(harness, document_id)

    stored = harness.explain(document_id).extractions[0].calls[0].logits_digest
    assert (done.verdict, done.calls[0].replayed_digest, harness.head) == (
        "identical",
        stored,
        head,
    )


def test_other_logits_are_located(harness):
    done = replay_document(harness, run_with_drift(harness, harness.send()).document_id)
    assert (done.verdict, done.calls[0].first_difference) == ("numerics_differ", 2)


def test_other_choices_are_told_from_other_logits(harness):
    [call] = replay_document(harness, harness.extract()).calls
    assert (call.verdict, call.numerics_match, call.choices_match) == (
        "decoder_differs",
        True,
        False,
    )


def test_an_engine_that_promised_nothing_broke_no_promise(harness):
    failed = probe(harness.service.engine, quick=True).model_copy(update={"passed": False})
    engines.record_probe(harness.ledger, harness.service.engine.info, failed, actor=harness.actor)
    assert (
        replay_document(harness, run_with_drift(harness, harness.send()).document_id).verdict
        == "not_guaranteed"
    )


def test_an_erased_document_or_precedent_cannot_be_replayed(harness):
    precedent = harness.extract()
    harness.approve(precedent)
    follower = harness.extract(TEXT + "Again\n", None)
    assert replay_document(harness, follower).verdict == "identical"

    harness.erase(precedent)
    assert {replay_document(harness, id_).verdict for id_ in (precedent, follower)} == {
        "inputs_erased"
    }
    with refused("no_answer"):
        replay_document(harness, harness.send().document_id)


@pytest.mark.parametrize(
    ("configured", "verdict"), [("moved", "identical"), ("other", "model_unavailable")]
)
def test_a_model_is_known_by_its_files_and_not_its_place(tmp_path, configured, verdict):
    with open_harness(tmp_path / "home", tiny_model(tmp_path / "model")) as harness:
        document_id = harness.extract(answer=None)
        shutil.move(tmp_path / "model", tmp_path / "moved")
        tiny_model(tmp_path / "other", seed=1)
        settings = Settings(home=tmp_path, model=str(tmp_path / configured))
        with contextlib.closing(Engines(settings)) as fresh:
            assert replay_document(harness, document_id, fresh.matching).verdict == verdict


def test_a_same_stack_answer_is_not_faulted_for_differing_on_another_stack(tmp_path, tiny):
    def settings(threads):
        return Settings(home=tmp_path, model=str(tiny), engine="torch", threads=threads)

    with open_service(settings(1)) as service, contextlib.closing(Engines(settings(2))) as other:
        harness = Harness(service)
        assert replay_document(harness, harness.extract(answer=None)).verdict == "identical"
        document_id = run_with_drift(harness, harness.send()).document_id
        assert replay_document(harness, document_id).verdict == "numerics_differ"
        assert replay_document(harness, document_id, other.matching).verdict == "not_guaranteed"
