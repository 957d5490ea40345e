"""Limits on request bodies: each one's size and rate, and the total of all transfers."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from app.reading.limits import MAX_FILE_BYTES
from inference.runtime.fairness import FairSemaphore, current_flow
from onrecord.errors import Code, RefusalError

MAX_BODY_BYTES = 2**20
# For paths that need no key. Only the sign-in form has a body.
MAX_ANONYMOUS_BYTES = 2**16
# How far a sender may fall behind the minimum rate, and so also the longest pause.
GRACE_SECONDS = 30.0
MIN_BYTES_PER_SECOND = 2**14
# The total size of the temporary files in which uploads and downloads wait.
MAX_SPOOLED_BYTES = 20 * MAX_FILE_BYTES
# The total size of large files being read. Each takes about three times its size in memory.
MAX_LOADED_BYTES = 128 * 2**20
# Small files queue separately, so that a receipt does not wait behind scans.
SMALL_FILE_BYTES = 2**20
# Per queue. Each file being read takes a thread, and other requests need the rest.
MAX_LOADED_FILES = 12


def limit_body(receive: Receive, headers: Headers, limit: int, overhead: int = 0) -> Receive:
    """Wraps `receive` to refuse a body that is too large or slow. Content-Length is checked first.

    `overhead` is allowed on top of the limit, for the other fields of a form.
    """
    allowed, time_left, is_complete = limit + overhead, GRACE_SECONDS, False
    too_large = RefusalError(Code.TOO_LARGE, f"The body is over the limit of {limit:,} bytes.")
    declared = headers.get("content-length", "")
    is_too_long = declared.isdecimal() and int(declared) > allowed

    async def counted() -> Message:
        nonlocal allowed, time_left, is_complete
        if is_too_long:  # Raised inside the route, which puts a refused upload on record.
            raise too_large
        if is_complete:  # A streamed response is listening for the caller to hang up.
            return await receive()
        started = time.monotonic()
        try:
            async with asyncio.timeout(time_left):
                message = await receive()
        except TimeoutError:
            raise _too_slow() from None
        size, is_complete = len(message.get("body", b"")), not message.get("more_body")
        earned = size / MIN_BYTES_PER_SECOND - (time.monotonic() - started)
        allowed, time_left = allowed - size, min(time_left + earned, GRACE_SECONDS)
        if allowed < 0:
            raise too_large
        if time_left < 0 and not is_complete:
            raise _too_slow()
        return message

    return counted


def _too_slow() -> RefusalError:
    return RefusalError(
        Code.TOO_SLOW,
        f"The body fell {GRACE_SECONDS:g} seconds behind the least pace, which is "
        f"{MIN_BYTES_PER_SECOND:,} bytes a second. Send it again.",
    )


class UploadBudget:
    """Shares a fixed amount of disk and memory among a server's uploads and downloads."""

    def __init__(self) -> None:
        self._spooled = 0
        self._loaded = 0
        self._unloaded = asyncio.Event()
        self._small = FairSemaphore(MAX_LOADED_FILES)
        self._next_large = asyncio.Lock()

    @contextlib.contextmanager
    def spooling(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that reserves disk for a chunk of the body. All is freed on exit."""
        taken = 0

        def take(size: int) -> None:
            nonlocal taken
            if self._spooled + size > MAX_SPOOLED_BYTES:
                raise RefusalError(
                    Code.TOO_MANY_UPLOADS,
                    "The server has no room for more uploads or downloads. Try again soon.",
                )
            taken += size
            self._spooled += size

        try:
            yield take
        finally:
            self._spooled -= taken

    @contextlib.asynccontextmanager
    async def loading(self, size: int) -> AsyncIterator[None]:
        """Waits until there is room to read a file. Workspaces take turns with small ones."""
        if size <= SMALL_FILE_BYTES:
            async with self._small.slot(current_flow.get()):
                yield
            return
        share = min(max(size, MAX_LOADED_BYTES // MAX_LOADED_FILES), MAX_LOADED_BYTES)
        async with self._next_large:
            while self._loaded + share > MAX_LOADED_BYTES:
                self._unloaded.clear()
                await self._unloaded.wait()
            self._loaded += share
        try:
            yield
        finally:
            self._loaded -= share
            self._unloaded.set()
