"""Registers engines and their probes, waits out server outages, and retires models."""

import asyncio
import threading
from typing import Protocol, runtime_checkable

import structlog

from app.records.append import SYSTEM, new_id, note, retrying
from app.state.catalog import EngineView, find_model, list_engines
from inference.engine import Engine, EngineInfo, Message, Parameters, Request
from inference.errors import InferenceError
from inference.probe import ProbeReport, probe
from ledger.format.contents import Contents, pack
from ledger.format.events import ENGINES, EngineProbed, EngineRegistered, ModelRetired
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import KnownEngine, expected_version, fold_engines

log = structlog.get_logger()

# A refusal may be no fault of the request either: a key expires, a proxy loses its route.
SERVER_FAULTS = frozenset({Code.SERVER_UNAVAILABLE, Code.SERVER_REFUSED})
OUTAGE_PAUSE_SECONDS = 15.0

_GREETING_PARAMETERS = Parameters(max_tokens=16)
# One entry for each extraction that is waiting for its engine's server.
_waiting: list[Engine] = []
# A probe resizes the engine, so only one may run.
_probing = threading.Lock()
# The reports that this process has made, by fingerprint.
_reports: dict[str, ProbeReport] = {}


@runtime_checkable
class _HasServer(Protocol):
    def is_server_available(self) -> bool: ...


def prepare_engine(ledger: Ledger, engine: Engine) -> KnownEngine:
    """Registers an engine for extraction, and probes it if it has no probe on record."""
    known = require_model_in_service(register(ledger, engine.info))
    if engine.info.guarantee == "none":
        log.warning("engine gives no guarantee, and its answers carry none", engine_id=known.id)
        return known
    if not known.probes:
        for report in _probe_reports(ledger, engine):
            record_probe(ledger, engine.info, report, actor=SYSTEM)
        known = register(ledger, engine.info)
    if not known.passed_probes:
        log.warning("engine failed a probe, so its answers carry no guarantee", engine_id=known.id)
    return known


def _probe_reports(ledger: Ledger, engine: Engine) -> list[ProbeReport]:
    """A probe needs an idle engine. So a workspace copies those of `default`, or an earlier one."""
    default, fingerprint = ledger.default, engine.info.fingerprint
    with _probing:
        if default is not ledger:
            for known in fold_engines(default.about(ENGINES)).values():
                if known.registered.event.fingerprint == fingerprint and known.probes:
                    contents = Contents(default.parts)
                    return [contents.require(p.event.report, ProbeReport) for p in known.probes]
        if default is ledger or fingerprint not in _reports:
            _reports[fingerprint] = probe(engine, quick=True)
        return [_reports[fingerprint]]


@retrying
def register(ledger: Ledger, info: EngineInfo) -> KnownEngine:
    """Returns the engine's state on record, and registers it first if it is new."""
    seen, fingerprint = ledger.about(ENGINES), info.fingerprint
    for known in fold_engines(seen).values():
        if known.registered.event.fingerprint == fingerprint:
            return known
    described = pack(new_id("eng"), info)
    event = EngineRegistered(
        engine_id=described.owner,
        fingerprint=fingerprint,
        model=info.model.name,
        weights=info.model.weights,
        info=described.ref,
    )
    added = ledger.append(
        [event], actor=SYSTEM, parts=[described], unchanged=expected_version(ENGINES, seen)
    )
    return fold_engines([*seen, *added])[event.engine_id]


def record_probe(ledger: Ledger, info: EngineInfo, report: ProbeReport, *, actor: str) -> None:
    part = pack(register(ledger, info).id, report)
    event = EngineProbed(engine_id=part.owner, passed=report.passed, report=part.ref)
    ledger.append([event], actor=actor, parts=[part])


async def wait_for_server(engine: Engine) -> None:
    """Waits until the server answers a greeting, which holds no document's content."""
    prompt = engine.render([Message(role="user", content="Say hello in one word.")])
    _waiting.append(engine)
    try:
        while not await _is_answering(
            engine, Request(prompt=prompt, parameters=_GREETING_PARAMETERS)
        ):
            await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
    finally:
        _waiting.remove(engine)


def is_out_of_service(engine: Engine) -> bool:
    """Whether the engine's server is away, hangs, or is waited for. Blocks for up to a second."""
    return engine in _waiting or (
        isinstance(engine, _HasServer) and not engine.is_server_available()
    )


async def _is_answering(engine: Engine, request: Request) -> bool:
    try:
        await engine.generate(request)
    except InferenceError as error:
        if error.code not in SERVER_FAULTS:
            raise
        log.warning("waiting for the model's server", error=error.code, detail=error.detail)
        return False
    return True


def require_model_in_service(engine: KnownEngine) -> KnownEngine:
    if engine.retired:
        raise RefusalError(
            Code.MODEL_RETIRED,
            f"The model {engine.registered.event.model} has been retired. "
            "Set ONRECORD_MODEL to another.",
        )
    return engine


@retrying
def retire_model(ledger: Ledger, model: str, reason: str, *, actor: str) -> list[EngineView]:
    """Retires every set of weights that has run under that name."""
    seen = ledger.about(ENGINES)
    engines = find_model(fold_engines(seen), model)
    why = note(actor, reason)
    weights = {each.registered.event.weights for each in engines if not each.retired}
    if weights:
        events = [ModelRetired(weights=each, reason=why.ref) for each in sorted(weights)]
        ledger.append(events, actor=actor, parts=[why], unchanged=expected_version(ENGINES, seen))
    ids = {engine.id for engine in engines}
    return [view for view in list_engines(ledger) if view.engine_id in ids]
