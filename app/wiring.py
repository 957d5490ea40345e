"""Builds the ledger, signer, engines and worker from the settings."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import cached_property, partial

from app.periodic import run_periodically, stay_awake
from app.records.catalog.engines import prepare_engine
from app.records.catalog.other_engines import OtherEngines
from app.records.intake.classify import Classifier
from app.records.reads import ReadLog
from app.records.retention import runs
from app.records.training.cache import StatesCache
from app.records.training.train import Trainer
from app.settings import Settings
from app.state.catalog import same_model
from app.state.subscription import POLL_SECONDS, EventSubscription
from app.witness.configured import read_attesters
from app.worker.classifying import ClassifyingLoop
from app.worker.loop import Worker
from app.worker.signals import stop_on_signals
from app.worker.training import TrainingLoop
from app.worker.workload import Workload
from app.workspaces.ledgers import open_selected
from inference.engine import Engine, EngineInfo
from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from ledger.attest.signer import AttestingSigner
from ledger.database.connections import is_sqlite
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentErased
from ledger.maintenance import read_only
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, LedgerTooNewError

# How long a failed model lookup is cached, so that a long replay does not repeat it.
REMEMBER_MISSING_SECONDS = 30
# The longest that a running process leaves an event unsigned.
CHECKPOINT_SECONDS = 3


class Engines:
    """Opens each engine when it is first needed, so that most commands never load a model."""

    def __init__(self, settings: Settings) -> None:
        self._options = settings.engine_options
        self._second = {
            name: settings.cascade_options(name) for name in settings.cascade_model_names
        }
        self._for_heads = settings.head_options
        self._lock = threading.RLock()
        self._open: dict[EngineOptions, Engine] = {}
        self._missing: dict[str, tuple[float, InferenceError]] = {}

    def configured(self) -> Engine:
        return self._open.get(self._options) or self._get_or_open(self._options)

    def second(self, name: str) -> Engine:
        return self._get_or_reopen(self._second[name])

    def for_heads(self, numerics: int | None = None) -> Engine:
        """In the configured numerics version, or in the one that a head was fitted under."""
        options = self._for_heads
        return self._get_or_reopen(options.beside("exact", numerics) if numerics else options)

    def matching(self, info: EngineInfo) -> Engine:
        """Finds an engine with exactly the model that gave a stored answer."""
        with self._lock:
            until, error = self._missing.get(info.fingerprint, (0, None))
            if error and time.monotonic() < until:
                raise error
            try:
                return self._find(info)
            except InferenceError as error:
                self._missing[info.fingerprint] = time.monotonic() + REMEMBER_MISSING_SECONDS, error
                raise

    def _find(self, info: EngineInfo) -> Engine:
        model = info.model
        code = info.engine, info.numerics_version
        same_engine = replace(self._options.beside(*code), is_replay=True)
        recorded = info.engine, model.name
        second = (x for x in self._second.values() if (x.engine, x.model) == recorded)
        candidates = [x if x.engine != "exact" else x.beside(*code) for x in second]
        candidates.append(replace(same_engine, model=model.name, commit=model.commit))
        if self._options.model != EngineOptions().model:
            candidates.append(same_engine)
        if info.engine == "exact" and self._for_heads.model != EngineOptions().model:
            candidates.append(replace(same_engine, model=self._for_heads.model))
        problems = []
        for options in [*self._open, *candidates]:
            try:
                found = self._get_or_open(options)
            except InferenceError as error:
                problems.append(error.detail)
                continue
            is_same_code = (found.info.engine, found.info.numerics_version) == code
            if is_same_code and same_model(found.info.model, model):
                return found
        cause = problems[0] if problems else f"The files of {model.name} are not the recorded ones."
        advice = "If the model is elsewhere now, point ONRECORD_MODEL at it."
        raise InferenceError(Code.MODEL_UNAVAILABLE, f"{cause} {advice}")

    def _get_or_open(self, options: EngineOptions) -> Engine:
        with self._lock:
            if options not in self._open:
                self._open[options] = open_engine(options)
            return self._open[options]

    def _get_or_reopen(self, options: EngineOptions) -> Engine:
        """Nothing restarts the process for an engine other than the configured one."""
        with self._lock:
            if options != self._options and not self._get_or_open(options).is_alive:
                self._open.pop(options).close()
            return self._get_or_open(options)

    def forget(self) -> None:
        for engine in list(self._open.values()):
            engine.forget()

    def close(self) -> None:
        for engine in self._open.values():
            engine.close()


class Service:
    """One workspace. Given the service of `default`, it shares that one's engines."""

    def __init__(
        self, settings: Settings, ledger: Ledger, default: "Service | None" = None
    ) -> None:
        self.settings = settings
        self.ledger = ledger
        self.reads = ReadLog(ledger)
        is_copy = isinstance(ledger, read_only.ReadOnlyLedger)
        attesters = () if is_copy else read_attesters(settings)
        keys = settings.home / "keys"
        # Of several servers, the one that signs `default` signs the workspaces too.
        may_make_key = not is_copy and not (default and default.signer.describe_absence())
        self.signer: AttestingSigner = AttestingSigner(
            ledger, keys, attesters, may_make_key=may_make_key
        )
        self.engines: Engines = default.engines if default else Engines(settings)
        self.workload: Workload = default.workload if default else Workload(settings.max_batch)
        second = {name: partial(self.engines.second, name) for name in settings.cascade_model_names}
        self.other_engines = OtherEngines(ledger, second, self.engines.for_heads)
        cache = StatesCache(settings.home / "states")
        self.trainer = Trainer(ledger, self.other_engines, cache, lambda: self.engine)
        self.classifier = Classifier(ledger, self.other_engines, cache)
        self.worker = Worker(
            ledger,
            lambda: self.engine,
            self.workload,
            settings.max_attempts,
            self.other_engines,
        )

    @cached_property
    def engine(self) -> Engine:
        """The configured engine, registered, probed and checked not to be retired."""
        engine = self.engines.configured()
        prepare_engine(self.ledger, engine)
        return engine

    def prepare_worker(self) -> str:
        """Loads the engine if need be, and gives the id of the worker that will run it."""
        _ = self.engine
        return self.worker.id

    def sign(self, *, may_make_key: bool = True) -> bool:
        """Signs a checkpoint. Returns False if the key is on another host, or may not be made."""
        if not (may_make_key or self.signer.existing_key()):
            return False
        try:
            self.signer.checkpoint()
        except LedgerError as error:
            # Homes that share an SQLite file may each have a key, from before signers registered.
            is_misplaced = self.signer.existing_key() and not is_sqlite(self.ledger.database)
            if error.code != Code.KEY_ELSEWHERE or is_misplaced:
                raise
            return False
        return True

    def sign_off(self, *, may_make_key: bool = True) -> None:
        """Signs and attests at a process's end, since the next one may be days away."""
        if self.sign(may_make_key=may_make_key) and self.signer.attesters:
            self.signer.attested_checkpoint()

    @contextlib.asynccontextmanager
    async def background_tasks(
        self, subscription: EventSubscription, *, with_engine: bool, may_make_key: bool = True
    ) -> AsyncIterator[None]:
        """Runs a long-lived process's background tasks: checkpoints, polling and the worker."""

        async def sign_checkpoint() -> None:
            await asyncio.to_thread(self.sign, may_make_key=may_make_key)

        async def attest() -> None:
            if await asyncio.to_thread(self.sign, may_make_key=False):
                await asyncio.to_thread(self.signer.attest_on_schedule)
                if not await asyncio.to_thread(self.signer.is_attested):
                    stay_awake()

        async def erase_what_is_due() -> None:
            await runs.erase_daily(self.ledger, self.settings.min_retention_days)

        async def follow_ledger() -> None:
            try:
                await subscription.poll()
            except LedgerTooNewError as error:
                self.worker.too_new = error
                self.engines.forget()  # An erasure may be among the events that cannot be read.
                raise

        async with contextlib.AsyncExitStack() as stack:
            if self.ledger.default is self.ledger:
                stack.enter_context(stop_on_signals(self.workload))
            await stack.enter_async_context(run_periodically(sign_checkpoint, CHECKPOINT_SECONDS))
            if self.signer.attesters:
                await stack.enter_async_context(run_periodically(attest, CHECKPOINT_SECONDS))
            await stack.enter_async_context(run_periodically(follow_ledger, POLL_SECONDS))
            await stack.enter_async_context(self.reads.running())
            stack.enter_context(subscription.listening(self._forget_erased))
            await stack.enter_async_context(run_periodically(erase_what_is_due, runs.CHECK_SECONDS))
            if with_engine:
                await stack.enter_async_context(self.worker.serve_queue(subscription))
                classifying = ClassifyingLoop(self.classifier, lambda: self.engine, self.worker.id)
                await stack.enter_async_context(classifying.running(subscription))
            if with_engine and self.settings.auto_train:
                training = TrainingLoop(self.trainer, self.worker.id)
                await stack.enter_async_context(training.running(subscription))
            yield

    def _forget_erased(self, envelope: Envelope) -> None:
        if isinstance(envelope.event, DocumentErased):
            self.engines.forget()
            self.trainer.cache.purge(envelope.subject)


@contextlib.contextmanager
def open_service(
    settings: Settings, *, migrate: bool = False, create: bool = True, may_copy: bool = False
) -> Iterator[Service]:
    """Opens the workspace. Checks pass `create=False`, because an empty ledger passes them all.

    Commands that only read pass `may_copy`, and get a private copy of a ledger that is read-only.
    """
    with open_selected(settings, migrate=migrate, create=create, may_copy=may_copy) as opened:
        service = Service(*opened)
        with contextlib.closing(service.engines):
            yield service
