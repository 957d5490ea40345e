"""The engines that a process runs beside the generating one."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import structlog

from app.records.catalog import engines
from inference.engine import Engine
from inference.errors import InferenceError
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.heads import KnownHead

if TYPE_CHECKING:
    from inference.hidden_states import StatesEngine

log = structlog.get_logger()

# So that a model that cannot be downloaded does not hold up every extraction.
REMEMBER_MISSING_SECONDS = 60


class OtherEngines:
    """Opens each when it is first needed. An extractor can name only what the operator offers."""

    def __init__(
        self,
        ledger: Ledger,
        second_models: Mapping[str, Callable[[], Engine]] | None = None,
        exact: Callable[[int | None], Engine] | None = None,
    ) -> None:
        """`exact` takes a numerics version, or None for the configured one."""
        self.second_models = second_models or {}
        self._ledger = ledger
        self._exact = exact
        self._exact_missing_until = 0.0
        self._lock = threading.Lock()
        self._prepared: dict[str | int | None, Engine] = {}

    def require_offered(self, name: str) -> None:
        if name not in self.second_models:
            raise RefusalError(
                Code.MODEL_UNAVAILABLE,
                f"The extractor names the second model {name!r}, which is not offered here. "
                "Add it to ONRECORD_CASCADE_MODELS, or take `cascade` out of the extractor.",
            )

    def second(self, name: str) -> Engine | None:
        """Returns None while its server is away: a doubtful field then goes to a person."""
        try:
            return self._prepare(name, self.second_models[name])
        except InferenceError as error:
            if error.code not in engines.SERVER_FAULTS:
                raise
            log.warning("the second model was not asked", model=name, detail=error.detail)
            return None

    def for_heads(self, numerics: int | None = None) -> "StatesEngine":
        if self._exact is None:
            raise InferenceError(Code.MODEL_UNAVAILABLE, "This process has no engine for heads.")
        return cast("StatesEngine", self._prepare(numerics, partial(self._exact, numerics)))

    def for_heads_if_available(self, numerics: int | None = None) -> "StatesEngine | None":
        """Returns None if its model is missing or retired: generation then answers every field."""
        if time.monotonic() < self._exact_missing_until:
            return None
        try:
            return self.for_heads(numerics)
        except (InferenceError, RefusalError) as error:
            log.warning("heads are not used", error=error.code, detail=error.detail)
            self._exact_missing_until = time.monotonic() + REMEMBER_MISSING_SECONDS
            return None

    def for_one_of(self, heads: Sequence[KnownHead]) -> "StatesEngine | None":
        """The heads' model, in the numerics version that its head was fitted under."""
        if not (engine := self.for_heads_if_available()):
            return None
        numerics = dict(head.states for head in heads).get(engine.info.model.weights)
        if numerics in (None, engine.info.numerics_version):
            return engine
        return self.for_heads_if_available(numerics)

    def forget(self) -> None:
        for engine in list(self._prepared.values()):
            engine.forget()

    def _prepare(self, key: str | int | None, open_engine: Callable[[], Engine]) -> Engine:
        engine = self._prepared.get(key)
        if engine is None or not engine.is_alive:
            # A probe resizes the engine, so only one may run.
            with self._lock:
                engines.prepare_engine(self._ledger, engine := open_engine())
                self._prepared[key] = engine
        return engine
