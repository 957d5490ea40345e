"""Gives up on a local engine that has work and makes no progress."""

import asyncio
import math
from concurrent.futures import Future
from typing import TypeVar

from inference.errors import InferenceError
from onrecord.errors import Code

T = TypeVar("T")

# The timeout is counted in checks, so that a process that was suspended does not look hung.
NUM_CHECKS = 10


class Watchdog:
    """A thread in native code cannot be stopped, so an engine that has hung stays dead."""

    def __init__(self, timeout: float = math.inf) -> None:
        self.has_expired = False
        self._timeout = timeout
        self._progress = 0

    def note_progress(self) -> None:
        self._progress += 1

    async def wait_for(self, future: Future[T]) -> T:
        """Waits for a call, however long its queue, for as long as the engine makes progress."""
        result, num_quiet = asyncio.wrap_future(future), 0
        try:
            while not self.has_expired:
                before = self._progress
                await asyncio.wait([result], timeout=self._timeout / NUM_CHECKS)
                if result.done():
                    return result.result()
                num_quiet = num_quiet + 1 if self._progress == before else 0
                if num_quiet == NUM_CHECKS:
                    self.has_expired = True
        finally:
            result.cancel()
        raise InferenceError(
            Code.ENGINE_CLOSED,
            f"the engine made no progress for {self._timeout:g} seconds. Restart it, and raise "
            "ONRECORD_ENGINE_TIMEOUT if it was only slow.",
        )
