"""A request on its way to a local engine's thread."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any

from inference.decoding.decoder import Reader


@dataclass(eq=False)
class Call:
    """While it waits it holds no grammar and no pages, so a long queue costs little memory."""

    prompt: list[int]
    max_tokens: int
    open_reader: Callable[[], Reader]
    outcome: Future[Any] = field(default_factory=Future)
    arrived: float = field(default_factory=time.monotonic)

    def settle(self, result: object) -> None:
        with contextlib.suppress(InvalidStateError):  # The caller has cancelled it.
            if isinstance(result, BaseException):
                self.outcome.set_exception(result)
            else:
                self.outcome.set_result(result)
