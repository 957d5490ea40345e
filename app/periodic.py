"""Runs a background step periodically."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import structlog

from app.logs import describe_exception

log = structlog.get_logger()

# Long enough not to flood the log while a database restarts.
RETRY_SECONDS = 2.0


@contextlib.asynccontextmanager
async def run_periodically(
    step: Callable[[], Awaitable[object]], pause: float
) -> AsyncIterator[None]:
    """Repeats a step while the block runs. A step that fails is logged and retried."""

    async def repeat() -> None:
        while True:
            try:
                await step()
            except Exception as error:
                log.error("background step failed", step=step.__name__, **describe_exception(error))
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(pause)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
