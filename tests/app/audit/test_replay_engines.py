"""Which engine replays an answer, and when a difference is excused."""

import asyncio
import contextlib

import pytest

from app.audit.compare import replay
from app.records.catalog.engines import record_probe
from app.records.documents.extraction.extract import extract
from app.wiring import Engines
from inference.loading import IMPLEMENTATIONS
from inference.probe import probe


class Relabelled:
    """The real engine under another description. With `drifts`, it reports other logits."""

    def __init__(self, engine, /, *, drifts=False, **changes):
        self._engine, self._drifts = engine, drifts
        self.info = engine.info.model_copy(update=changes)

    def __getattr__(self, name):
        return getattr(self._engine, name)

    async def generate(self, request):
        answer = await self._engine.generate(request)
        return answer.model_copy(update={"logits_digest": "0"} if self._drifts else {})


def replay_answer_of(harness, recorded, source):
    record_probe(
        harness.ledger, recorded.info, probe(harness.service.engine, quick=True), actor="test"
    )
    job = harness.send()
    asyncio.run(extract(harness.ledger, recorded, job))
    found = replay.find(harness.ledger, harness.conclusion(job.document_id).extraction_id)
    return asyncio.run(replay.replay(*found, source))


@pytest.mark.parametrize(
    ("difference", "verdict"),
    [
        ("the first release's hash of its source", "numerics_differ"),
        ("the model's folder", "numerics_differ"),
        ("the end tokens", "numerics_differ"),
        ("the tokenizer's library", "numerics_differ"),
        ("the arithmetic's library", "not_guaranteed"),
        ("the processor", "not_guaranteed"),
    ],
)
def test_only_what_decides_the_logits_excuses_a_mismatch(harness, difference, verdict):
    engine, info = harness.service.engine, harness.service.engine.info
    changes = {
        "the first release's hash of its source": {"engine_version": "1.0+0123456789ab"},
        "the model's folder": {"model": info.model.model_copy(update={"name": "/elsewhere"})},
        "the end tokens": {"end_token_ids": (*info.end_token_ids, 0)},
        "the tokenizer's library": {"libraries": info.libraries | {"tokenizers": "0.1"}},
        "the arithmetic's library": {"libraries": info.libraries | {"numba": "0.1"}},
        "the processor": {"hardware": "another"},
    }[difference]
    recorded = Relabelled(engine, drifts=True, guarantee="same-stack", **changes)
    today = Relabelled(engine, guarantee="same-stack")
    assert replay_answer_of(harness, recorded, lambda _: today).verdict == verdict


@pytest.mark.parametrize("newer", [{"numerics_version": 99}, {"engine": "invented-later"}])
def test_an_answer_from_a_later_release_asks_for_an_upgrade(harness, newer):
    recorded = Relabelled(harness.service.engine, **newer)
    done = replay_answer_of(harness, recorded, harness.service.engines.matching)
    assert done.verdict == "model_unavailable"
    assert done.detail.endswith("Upgrade onrecord.")


def test_the_numerics_version_on_record_selects_the_code(harness, monkeypatch):
    engine, opened = harness.service.engine, []

    def open_version_99(options, capacity):
        opened.append(options.numerics)
        return Relabelled(engine, numerics_version=99)

    monkeypatch.setattr("inference.exact.loader.open_99", open_version_99, raising=False)
    monkeypatch.setitem(IMPLEMENTATIONS["exact"], 99, "inference.exact.loader:open_99")
    engines = Engines(harness.service.settings)
    recorded = Relabelled(engine, numerics_version=99)
    assert replay_answer_of(harness, recorded, engines.matching).verdict == "identical"
    with contextlib.closing(engines.matching(engine.info)) as older:
        assert (opened, older.info.numerics_version) == ([99], 2)
