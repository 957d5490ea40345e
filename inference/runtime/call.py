"""A request queued for a local engine's thread."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any

from inference.decoding.decoder import LogitsConsumer


@dataclass(eq=False)
class Call:
    """A queued request. It holds no grammar and no pages yet, so a long queue is cheap."""

    prompt: list[int]
    max_tokens: int
    make_consumer: Callable[[], LogitsConsumer]
    future: Future[Any] = field(default_factory=Future)
    arrived: float = field(default_factory=time.monotonic)

    def resolve(self, result: object) -> None:
        with contextlib.suppress(InvalidStateError):  # The caller has cancelled it.
            if isinstance(result, BaseException):
                self.future.set_exception(result)
            else:
                self.future.set_result(result)
