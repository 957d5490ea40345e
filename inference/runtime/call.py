"""A request queued for a local engine's thread."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from inference.decoding.decoder import LogitsConsumer
from inference.engine import Conditions
from inference.runtime.fairness import Flow, current_flow


@dataclass(eq=False)
class QueuedCall:
    """A queued request. It holds no grammar and no pages yet, so a long queue is cheap."""

    prompt: list[int]
    max_tokens: int
    _: KW_ONLY
    future: Future[Any] = field(default_factory=Future)
    arrived: float = field(default_factory=time.monotonic)
    flow: Flow = field(default_factory=current_flow.get)

    @property
    def cost(self) -> int:
        return len(self.prompt) + self.max_tokens

    def conditions(self, started: float, sizes: set[int], cached: int, threads: int) -> Conditions:
        return Conditions(
            batch_sizes=tuple(sorted(sizes)),
            cached_tokens=cached,
            threads=threads,
            queued_ms=round(1000 * (started - self.arrived)),
            running_ms=round(1000 * (time.monotonic() - started)),
        )

    def resolve(self, result: object) -> None:
        with contextlib.suppress(InvalidStateError):  # The caller has cancelled it.
            if isinstance(result, BaseException):
                self.future.set_exception(result)
            else:
                self.future.set_result(result)


@dataclass(eq=False)
class Call(QueuedCall):
    """A queued request for logits."""

    make_consumer: Callable[[], LogitsConsumer]
