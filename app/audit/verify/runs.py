"""Runs a server's own verifications, and keeps their progress and verdicts for every server.

They are working state and not events: a ledger that fails must not be appended to for saying so.
"""

import contextlib
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal

import structlog
from sqlalchemy import ColumnElement, Connection, func, select, text, true

from app.audit.verify.integrity import LedgerVerified, verify_ledger
from app.queue.expiry import expiry_ms, has_lapsed
from ledger.database.connections import read_transaction, write_transaction
from ledger.database.tables import verifications
from ledger.format.envelope import timestamp
from ledger.format.value import Value
from ledger.signing.registered import RegisteredSigner
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, OnrecordError

log = structlog.get_logger()

# A run that reports no progress for this long has died with its server.
LEASE_SECONDS = 45
REPORT_SECONDS = 1
# After a run that came to no verdict, so that a lasting fault does not keep a core busy.
RETRY_AFTER = timedelta(minutes=10)

Verdict = Literal["running", "intact", "failed", "unfinished"]

_ROW = verifications.c
_HAS_VERDICT = _ROW.verdict.in_(["intact", "failed"])
_BEGIN = text(
    "INSERT INTO verifications (number, verdict, started_at, events, events_checked, caveats,"
    " held_until_ms) VALUES (:number, 'running', :now, :events, 0, '', :until)"
    " ON CONFLICT DO NOTHING RETURNING number"
)


class Verification(Value):
    number: int
    verdict: Verdict
    """`unfinished` says nothing of the ledger: the server stopped, or the database was away."""
    started_at: str
    finished_at: str | None
    events: int
    events_checked: int
    detail: str | None
    """What is wrong, why it did not finish, or who outside vouches for the ledger."""
    caveats: tuple[str, ...]


class VerificationStatus(Value):
    latest: Verification | None
    """The last to start, which may still be running."""
    last_verdict: Verification | None
    """The last that found the ledger intact, or failed."""
    last_failure: Verification | None

    def is_due(self, interval: timedelta) -> bool:
        if self.latest is None:
            return True
        if self.latest.verdict == "running":
            return False
        wait = min(interval, RETRY_AFTER) if self.latest.verdict == "unfinished" else interval
        # A run that seems to lie ahead was timed by a wrong clock.
        return abs(datetime.now(UTC) - datetime.fromisoformat(self.latest.started_at)) >= wait


def verification_status(ledger: Ledger) -> VerificationStatus:
    with read_transaction(ledger.database) as connection:
        return VerificationStatus(
            latest=_last(connection, true()),
            last_verdict=_last(connection, _HAS_VERDICT),
            last_failure=_last(connection, _ROW.verdict == "failed"),
        )


def standing_failure(ledger: Ledger) -> Verification | None:
    """The last verdict, if it is a failure."""
    with read_transaction(ledger.database) as connection:
        found = _last(connection, _HAS_VERDICT)
    return found if found and found.verdict == "failed" else None


def begin(ledger: Ledger) -> int | None:
    """Returns the number of a new run, or None if one is under way on any server."""
    values = {"events": ledger.size(), "now": _now()}
    with write_transaction(ledger.database) as connection:
        if (latest := _last(connection, true())) and latest.verdict == "running":
            return None
        number, until = latest.number + 1 if latest else 1, expiry_ms(connection, LEASE_SECONDS)
        begun: int | None = connection.scalar(_BEGIN, values | {"number": number, "until": until})
        return begun


def carry_out(
    ledger: Ledger,
    signer: RegisteredSigner,
    number: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> LedgerVerified:
    """Verifies the ledger as a run that has begun. It stores the verdict, and raises a failure."""
    reported = time.monotonic()

    def on_progress(checked: int) -> None:
        nonlocal reported
        if should_stop():
            raise LedgerError(Code.NOT_READY, "The server stopped.")
        if time.monotonic() - reported >= REPORT_SECONDS:
            _update(ledger, number, events_checked=checked)
            reported = time.monotonic()

    def finish(verdict: Verdict, detail: str | None, **more: object) -> None:
        _update(ledger, number, verdict=verdict, detail=detail, finished_at=_now(), **more)

    try:
        found = verify_ledger(ledger, signer, on_progress=on_progress)
    except OnrecordError as error:
        if has_failed := error.code in (Code.VERIFICATION_FAILED, Code.DAMAGED):
            log.error("verification failed", detail=error.detail)
        with contextlib.suppress(LedgerError):  # The first error is the one to report.
            finish("failed" if has_failed else "unfinished", error.detail)
        raise
    counts = {"events": found.events, "events_checked": found.events}
    finish("intact", found.attested.summary, caveats="\n".join(found.caveats), **counts)
    return found


def _update(ledger: Ledger, number: int, **values: object) -> None:
    with write_transaction(ledger.database) as connection:
        values["held_until_ms"] = expiry_ms(connection, LEASE_SECONDS)
        connection.execute(verifications.update().where(_ROW.number == number).values(values))


def _last(connection: Connection, condition: ColumnElement[bool]) -> Verification | None:
    last = select(func.max(_ROW.number)).where(condition).correlate(None).scalar_subquery()
    is_over = has_lapsed(connection, _ROW.held_until_ms).label("is_over")
    row = connection.execute(select(verifications, is_over).where(_ROW.number == last)).first()
    if row is None:
        return None
    has_died = row.verdict == "running" and row.is_over
    return Verification(
        number=row.number,
        verdict="unfinished" if has_died else row.verdict,
        started_at=row.started_at,
        finished_at=row.finished_at,
        events=max(row.events, row.events_checked),
        events_checked=row.events_checked,
        detail="Its server stopped answering." if has_died else row.detail,
        caveats=tuple(row.caveats.splitlines()),
    )


def _now() -> str:
    return timestamp(datetime.now(UTC))
