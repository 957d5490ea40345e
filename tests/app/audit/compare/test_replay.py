import asyncio
import contextlib
import shutil

import pytest

from app.audit.compare import replay
from app.records.catalog import engines
from app.records.documents.extract import extract
from app.settings import Settings
from app.wiring import Engines, open_service
from inference.probe import probe
from tests.desk import TEXT, Desk, ForcedAnswerEngine, open_desk, refused
from tests.inference.tiny import tiny_model


class DriftingEngine(ForcedAnswerEngine):
    """Reports other logits from its third step on, as an engine on other arithmetic would."""

    async def generate(self, request):
        answer = await self._engine.generate(request)
        drifted = [step.model_copy(update={"logits_digest": "0"}) for step in answer.steps[2:]]
        steps = (*answer.steps[:2], *drifted)
        return answer.model_copy(update={"steps": steps, "logits_digest": "0"})


def run_with_drift(desk, job):
    asyncio.run(extract(desk.ledger, DriftingEngine(desk.service.engine, ""), job))
    return job


def replay_document(desk, document_id, source=None):
    found = replay.find(desk.ledger, desk.conclusion(document_id).extraction_id)
    return asyncio.run(replay.replay(*found, source or desk.service.engines.matching))


def test_an_answer_replays_to_the_same_bits_and_appends_nothing(desk):
    document_id = desk.extract(answer=None)
    head, done = desk.head, replay_document(desk, document_id)

    stored = desk.explain(document_id).extractions[0].calls[0].logits_digest
    assert (done.verdict, done.calls[0].replayed_digest, desk.head) == ("identical", stored, head)


def test_other_logits_are_located(desk):
    done = replay_document(desk, run_with_drift(desk, desk.send()).document_id)
    assert (done.verdict, done.calls[0].first_difference) == ("numerics_differ", 2)


def test_other_choices_are_told_from_other_logits(desk):
    [call] = replay_document(desk, desk.extract()).calls
    assert (call.verdict, call.numerics_match, call.choices_match) == (
        "decoder_differs",
        True,
        False,
    )


def test_an_engine_that_promised_nothing_broke_no_promise(desk):
    failed = probe(desk.service.engine, quick=True).model_copy(update={"passed": False})
    engines.record_probe(desk.ledger, desk.service.engine.info, failed, actor=desk.actor)
    assert (
        replay_document(desk, run_with_drift(desk, desk.send()).document_id).verdict
        == "not_guaranteed"
    )


def test_an_erased_document_or_precedent_cannot_be_replayed(desk):
    precedent = desk.extract()
    desk.approve(precedent)
    follower = desk.extract(TEXT + "Again\n", None)
    assert replay_document(desk, follower).verdict == "identical"

    desk.erase(precedent)
    assert {replay_document(desk, id_).verdict for id_ in (precedent, follower)} == {
        "inputs_erased"
    }
    with refused("no_answer"):
        replay_document(desk, desk.send().document_id)


@pytest.mark.parametrize(
    ("configured", "verdict"), [("moved", "identical"), ("other", "model_unavailable")]
)
def test_a_model_is_known_by_its_files_and_not_its_place(tmp_path, configured, verdict):
    with open_desk(tmp_path / "home", tiny_model(tmp_path / "model")) as desk:
        document_id = desk.extract(answer=None)
        shutil.move(tmp_path / "model", tmp_path / "moved")
        tiny_model(tmp_path / "other", seed=1)
        settings = Settings(home=tmp_path, model=str(tmp_path / configured))
        with contextlib.closing(Engines(settings)) as fresh:
            assert replay_document(desk, document_id, fresh.matching).verdict == verdict


def test_a_same_stack_answer_is_not_faulted_for_differing_on_another_stack(tmp_path, tiny):
    def settings(threads):
        return Settings(home=tmp_path, model=str(tiny), engine="torch", threads=threads)

    with open_service(settings(1)) as service, contextlib.closing(Engines(settings(2))) as other:
        desk = Desk(service)
        assert replay_document(desk, desk.extract(answer=None)).verdict == "identical"
        document_id = run_with_drift(desk, desk.send()).document_id
        assert replay_document(desk, document_id).verdict == "numerics_differ"
        assert replay_document(desk, document_id, other.matching).verdict == "not_guaranteed"
