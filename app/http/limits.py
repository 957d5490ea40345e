"""Limits on request bodies: on each one's size and pace, and on all uploads together."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator

from starlette.datastructures import Headers
from starlette.types import Message, Receive

from app.reading.limits import MAX_FILE_BYTES
from onrecord.errors import Code, RefusalError

MAX_BODY_BYTES = 2**20
# For the one form that needs no key, which signs in.
MAX_OPEN_BYTES = 2**16
# A sender may fall this far behind the least pace, and so may also pause for this long.
PATIENCE_SECONDS = 30.0
LEAST_BYTES_PER_SECOND = 2**14
# Uploads wait in temporary files, which take up no more than this.
MAX_SPOOLED_BYTES = 20 * MAX_FILE_BYTES
# Large files being read and stored. Each takes about three times its size in memory.
MAX_LOADED_BYTES = 128 * 2**20
# Small files have a line of their own, so that a receipt does not wait behind scans.
SMALL_FILE_BYTES = 2**20
# Of each line. A file being read takes a thread, and other requests need the rest.
MAX_LOADED_FILES = 12


def limited(receive: Receive, headers: Headers, limit: int, wrapping: int = 0) -> Receive:
    """Refuses a body by its declared length at once, or else when it runs over or falls behind.

    `wrapping` is allowed on top of the limit, for the other fields of a form.
    """
    allowed, patience, is_whole = limit + wrapping, PATIENCE_SECONDS, False
    too_large = RefusalError(Code.TOO_LARGE, f"The body is over the limit of {limit:,} bytes.")
    declared = headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > allowed:
        raise too_large

    async def counted() -> Message:
        nonlocal allowed, patience, is_whole
        if is_whole:  # A streamed response is listening for the caller to hang up.
            return await receive()
        started = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                message = await receive()
        except TimeoutError:
            raise _too_slow() from None
        size, is_whole = len(message.get("body", b"")), not message.get("more_body")
        earned = size / LEAST_BYTES_PER_SECOND - (time.monotonic() - started)
        allowed, patience = allowed - size, min(patience + earned, PATIENCE_SECONDS)
        if allowed < 0:
            raise too_large
        if patience < 0 and not is_whole:
            raise _too_slow()
        return message

    return counted


def _too_slow() -> RefusalError:
    return RefusalError(
        Code.TOO_SLOW,
        f"The body fell {PATIENCE_SECONDS:g} seconds behind the least pace, which is "
        f"{LEAST_BYTES_PER_SECOND:,} bytes a second. Send it again.",
    )


class Intake:
    """The disk and the memory that a server's uploads share."""

    def __init__(self) -> None:
        self._spooled = 0
        self._loaded = 0
        self._unloaded = asyncio.Event()
        self._small = asyncio.Semaphore(MAX_LOADED_FILES)
        self._next_large = asyncio.Lock()

    @contextlib.contextmanager
    def spooling(self) -> Iterator[Callable[[int], None]]:
        """Gives the function by which an upload asks for room for each piece of its body."""
        taken = 0

        def take(size: int) -> None:
            nonlocal taken
            if self._spooled + size > MAX_SPOOLED_BYTES:
                raise RefusalError(
                    Code.TOO_MANY_UPLOADS,
                    "The server has no room for more uploads. Try again soon.",
                )
            taken += size
            self._spooled += size

        try:
            yield take
        finally:
            self._spooled -= taken

    @contextlib.asynccontextmanager
    async def loading(self, size: int) -> AsyncIterator[None]:
        """Waits, in order of arrival, until there is room to read a file."""
        if size <= SMALL_FILE_BYTES:
            async with self._small:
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
