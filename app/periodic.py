"""Runs a background step periodically."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar

import structlog

from app.logs import describe_exception

log = structlog.get_logger()

# Long enough not to flood the log while a database restarts.
RETRY_SECONDS = 2.0


class Activity:
    """Tells a workspace's periodic steps that there may be work for them."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.next = asyncio.Event()

    def note(self, *_: object) -> None:
        """Any thread may call it."""
        self._loop.call_soon_threadsafe(self._wake)

    def _wake(self) -> None:
        self.next.set()
        self.next = asyncio.Event()


# Set for the background tasks of each workspace but `default`, whose steps never rest.
current_activity = ContextVar[Activity | None]("current_activity", default=None)
_has_more_work = ContextVar[threading.Event]("has_more_work")


def stay_awake() -> None:
    """For a step that has work left, of which no event will tell: it is to run again soon."""
    if has_more_work := _has_more_work.get(None):
        has_more_work.set()


@contextlib.asynccontextmanager
async def run_periodically(
    step: Callable[[], Awaitable[object]], pause: float
) -> AsyncIterator[None]:
    """Repeats a step while the block runs. A step that fails is logged and retried.

    Under a `current_activity`, the step also waits until something has happened since it began.
    """
    activity = current_activity.get()

    async def repeat() -> None:
        current_activity.set(None)  # What a step itself repeats, such as a renewal, must not rest.
        while True:
            _has_more_work.set(has_more_work := threading.Event())
            awaited = activity.next if activity else None
            try:
                await step()
            except Exception as error:
                log.error("background step failed", step=step.__name__, **describe_exception(error))
                has_more_work.set()
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(pause)
            if awaited and not has_more_work.is_set():
                await awaited.wait()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
