"""Verifies the ledger in a server's background: on a schedule, and when someone asks."""

import asyncio
import contextlib
import threading
import time
from datetime import timedelta

from app.audit.verify import runs
from app.http.auth.access import ServerState
from app.periodic import run_periodically
from onrecord.errors import OnrecordError

# How often the schedule is looked at, and how long a server has to itself after its start.
LOOK_SECONDS = 10
# All workspaces fall due together, and at once they would take every thread of the process.
_turn = threading.Lock()


def verify_unattended(server: ServerState, number: int) -> None:
    """Nobody waits for the result, so an error is only stored as the run's outcome."""
    service = server.service
    with contextlib.suppress(OnrecordError):
        runs.carry_out(service.ledger, service.signer, number, server.stopping.is_set)


def verifying_on_schedule(server: ServerState) -> contextlib.AbstractAsyncContextManager[None]:
    ledger, hours = server.service.ledger, server.service.settings.verify_hours
    started = time.monotonic()

    def is_due() -> bool:
        return runs.verification_status(ledger).is_due(timedelta(hours=hours))

    def verify_if_due() -> None:
        if is_due() and (number := runs.begin(ledger)):
            verify_unattended(server, number)

    async def verify() -> None:
        if time.monotonic() - started < LOOK_SECONDS or not await asyncio.to_thread(is_due):
            return
        while not _turn.acquire(blocking=False):  # Waiting must take no thread.
            await asyncio.sleep(LOOK_SECONDS / 10)
        try:
            await asyncio.to_thread(verify_if_due)
        finally:
            _turn.release()

    return run_periodically(verify, LOOK_SECONDS) if hours else contextlib.nullcontext()
