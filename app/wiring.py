"""Builds the ledger, signer, engines and worker from the settings."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from app.periodic import run_periodically
from app.records.catalog.engines import prepare_engine
from app.records.catalog.other_engines import OtherEngines
from app.records.intake.classify import Classifier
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
from inference.engine import Engine, EngineInfo
from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from ledger.attest.signer import AttestingSigner
from ledger.database import schema
from ledger.database.connections import connect, is_sqlite
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentErased
from ledger.maintenance import read_only
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, LedgerTooNewError, RefusalError
from projections.tables import install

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

    def for_heads(self) -> Engine:
        return self._get_or_reopen(self._for_heads)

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
        same_engine = replace(self._options, engine=info.engine, numerics=info.numerics_version)
        if info.engine == "exact":
            same_engine = replace(same_engine, device="cpu")
        recorded = info.engine, model.name
        candidates = [x for x in self._second.values() if (x.engine, x.model) == recorded]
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
            code = found.info.engine, found.info.numerics_version
            if code == (info.engine, info.numerics_version) and same_model(found.info.model, model):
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
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.settings = settings
        self.ledger = ledger
        is_copy = isinstance(ledger, read_only.ReadOnlyLedger)
        attesters = () if is_copy else read_attesters(settings)
        keys = settings.home / "keys"
        self.signer = AttestingSigner(ledger, keys, attesters, may_make_key=not is_copy)
        self.engines = Engines(settings)
        second = {name: partial(self.engines.second, name) for name in settings.cascade_model_names}
        self.other_engines = OtherEngines(ledger, second, self.engines.for_heads)
        cache = StatesCache(settings.home / "states")
        self.trainer = Trainer(ledger, self.other_engines, cache, lambda: self.engine)
        self.classifier = Classifier(ledger, self.other_engines, cache)
        self.worker = Worker(
            ledger,
            lambda: self.engine,
            settings.max_batch,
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

        async def follow_ledger() -> None:
            try:
                await subscription.poll()
            except LedgerTooNewError as error:
                self.worker.too_new = error
                self.engines.forget()  # An erasure may be among the events that cannot be read.
                raise

        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(stop_on_signals(self.worker))
            await stack.enter_async_context(run_periodically(sign_checkpoint, CHECKPOINT_SECONDS))
            if self.signer.attesters:
                await stack.enter_async_context(run_periodically(attest, CHECKPOINT_SECONDS))
            await stack.enter_async_context(run_periodically(follow_ledger, POLL_SECONDS))
            stack.enter_context(subscription.listening(self._forget_erased))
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
    """Opens the ledger. Checks pass `create=False`, because an empty ledger passes them all.

    Commands that only read pass `may_copy`, and get a private copy of a ledger that is read-only.
    """
    scheme, _, file = settings.url.partition(":///")
    if not create and scheme == "sqlite" and not os.path.lexists(file):
        setting = "ONRECORD_DATABASE_URL" if settings.database_url else "ONRECORD_HOME"
        raise RefusalError(Code.NO_LEDGER, f"There is no ledger at {file}. Check {setting}.")
    with contextlib.ExitStack() as stack:
        open_ledger = Ledger
        if scheme == "sqlite" and read_only.is_read_only(Path(file)):
            if not may_copy:
                raise read_only.read_only_error(file)
            home = stack.enter_context(read_only.private_copy(Path(file), settings.home / "keys"))
            settings = settings.model_copy(update={"home": home, "database_url": None})
            open_ledger = read_only.ReadOnlyLedger
        _make_home(settings.home)
        database = connect(settings.url)
        stack.callback(database.dispose)
        (schema.migrate if migrate else schema.require_current)(database)
        install(database)
        service = Service(settings, open_ledger(database))
        stack.callback(service.engines.close)
        yield service


def _make_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        detail = f"ONRECORD_HOME ({home}) cannot be used as a folder: {error.strerror}."
        raise RefusalError(Code.INVALID_SETTING, detail) from None
