"""An engine's private event loop, so that callers may be on any thread and any loop."""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from inference.engine import Capacity
from inference.errors import InferenceError, closed_error
from inference.runtime.fairness import FairSemaphore, current_flow
from inference.runtime.watchdog import Watchdog
from onrecord.errors import Code

T = TypeVar("T")

# An engine that has hung may still free its device, or may hang again in trying.
HUNG_CLOSE_SECONDS = 5.0


class BackgroundLoop:
    def __init__(self, capacity: Capacity, timeout: float = math.inf) -> None:
        """The loop dies if calls are running and none ends for `timeout` seconds."""
        self.resize(capacity)
        self._watchdog = Watchdog(timeout)
        self._closing, self._closed = threading.Lock(), False
        self._calls: set[asyncio.Task[object] | None] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="calls", daemon=True)
        self._thread.start()

    def resize(self, capacity: Capacity) -> None:
        if capacity.max_batch < 1:
            raise InferenceError(
                Code.BAD_OPTIONS, f"cannot run batches of {capacity.max_batch}. Use 1 or more."
            )
        self.capacity, self._slots = capacity, FairSemaphore(capacity.max_batch)

    async def call(self, work: Callable[[int], Awaitable[T]]) -> T:
        """Runs `work` once the batch has a free slot, passing it the milliseconds it queued."""
        arrived, flow = time.monotonic(), current_flow.get()

        async def when_slot_is_free() -> T:
            async with self._slots.slot(flow):
                result = await work(milliseconds_since(arrived))
            self._watchdog.note_progress()
            return result

        return await self._watchdog.wait_for(self.submit(when_slot_is_free))

    def submit(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        async def until_closed() -> T:
            self._calls.add(task := asyncio.current_task())
            try:
                return await work()
            except asyncio.CancelledError:
                if self._closed:
                    raise closed_error() from None
                raise
            finally:
                self._calls.discard(task)

        with self._closing:
            if self._closed:
                raise closed_error()
            return asyncio.run_coroutine_threadsafe(until_closed(), self._loop)

    @property
    def is_alive(self) -> bool:
        return not self._closed and self._thread.is_alive() and not self._watchdog.has_expired

    def close(self, release: Callable[[], Awaitable[None]]) -> None:
        """Fails what is still running, and then calls `release` on the loop."""

        async def shut_down() -> None:
            calls = [call for call in self._calls if call and call.cancel()]
            await asyncio.gather(*calls, return_exceptions=True)
            await release()
            await self._loop.shutdown_asyncgens()

        with self._closing:
            if self._closed:
                return
            self._closed = True
        closing = asyncio.run_coroutine_threadsafe(shut_down(), self._loop)
        if self._watchdog.has_expired and wait([closing], HUNG_CLOSE_SECONDS).not_done:
            return
        try:
            closing.result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()


def milliseconds_since(start: float) -> int:
    return round(1000 * (time.monotonic() - start))
