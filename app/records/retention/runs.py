"""Erases what has fallen due, once it is sure of the time."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

import structlog
from sqlalchemy import func, select

from app.records.append import SYSTEM, retrying
from app.records.documents.retention import append_erasures, finish_erasures
from app.records.retention.due import Policy
from app.state.record import load_document
from app.workspaces import directory
from ledger.database.connections import is_sqlite, read_transaction
from ledger.format.events import RETENTION_RUNS, RetentionRunStarted
from ledger.format.value import Value
from ledger.store.clock import TOLERANCE
from ledger.store.ledger import Ledger
from onrecord.errors import Code, ConflictError, RefusalError
from projections.folds.catalog import expected_version
from projections.runner import catch_up
from projections.tables import expiries

log = structlog.get_logger()

REASON = "Its retention period has ended."
CHECK_SECONDS = 600
# Between a server's runs, and also the time in which a mistyped schedule can be put right.
INTERVAL = timedelta(days=1)
# Clocks that jump together look like a server that was off. This bounds how early either can erase.
MAX_PAUSE = timedelta(days=7)


class RetentionRun(Value):
    dry_run: bool
    time: datetime
    erased: tuple[str, ...]
    """The documents that were erased, or in a dry run would be, their relatives included."""
    held: tuple[str, ...]
    """Those that are due, and stay for a legal hold."""
    scrubbed: bool
    """False on PostgreSQL, where the deleted bytes stay in the files until `onrecord scrub`."""
    clock_doubt: str | None
    """Why a real run would be refused. Only a dry run has one."""


def preview(ledger: Ledger, min_days: int) -> RetentionRun:
    policy, now = Policy.load(ledger, min_days), ledger.clocks().now
    due = list(policy.due(now))
    erased = (id_ for x in due if not x.holds for id_ in (x.document_id, *x.relatives))
    return RetentionRun(
        dry_run=True,
        time=now,
        erased=tuple(dict.fromkeys(erased)),
        held=tuple(each.document_id for each in due if each.holds),
        scrubbed=False,
        clock_doubt=_doubt_clock(policy, now, trust_clock=False),
    )


@retrying
def erase_due(ledger: Ledger, min_days: int, *, actor: str, trust_clock: bool) -> RetentionRun:
    seen = expected_version(RETENTION_RUNS, ledger.about(RETENTION_RUNS))
    return _run(Policy.load(ledger, min_days), seen, actor, trust_clock, lambda: False)


async def erase_daily(ledger: Ledger, min_days: int) -> None:
    """A server's periodic step. When it is cancelled, what it has erased is still scrubbed."""
    stop = threading.Event()
    running = asyncio.create_task(asyncio.to_thread(_run_if_due, ledger, min_days, stop.is_set))
    try:
        await asyncio.shield(running)
    finally:
        stop.set()
        await asyncio.wait([running])


def _run_if_due(ledger: Ledger, min_days: int, is_stopping: Callable[[], bool]) -> None:
    runs, policy = ledger.about(RETENTION_RUNS), Policy.load(ledger, min_days)
    if (last := _last_known_time(policy)) is None:
        return
    times = [last]
    # A restored workspace is served at once, before anybody can place the holds that it lacks.
    if entry := directory.own_entry(ledger):
        times.append(datetime.fromisoformat(entry.created_at))
    if any(abs(ledger.clocks().now - time) < INTERVAL for time in times):
        return
    try:
        with suppress(ConflictError):  # Another process has started today's run.
            done = _run(policy, expected_version(RETENTION_RUNS, runs), SYSTEM, False, is_stopping)
            log.info("retention run", erased=len(done.erased), held=len(done.held))
    except RefusalError as refusal:
        log.warning("retention is paused", error=refusal.code, detail=refusal.detail)


def _run(
    policy: Policy,
    last_run: dict[str, int],
    actor: str,
    trust_clock: bool,
    is_stopping: Callable[[], bool],
) -> RetentionRun:
    # The clock is read once, so that a jump during the run changes nothing.
    ledger, now = policy.ledger, policy.ledger.clocks().now
    if doubt := _doubt_clock(policy, now, trust_clock):
        raise RefusalError(Code.CLOCK_IN_DOUBT, f"Nothing was erased. {doubt}")
    ledger.append([RetentionRunStarted(trust_clock=trust_clock)], actor=actor, unchanged=last_run)
    erased, held = list[str](), list[str]()
    try:
        for each in policy.due(now):
            if is_stopping():
                break
            if each.holds:
                held.append(each.document_id)
            else:
                erased += _erase_if_due(ledger, policy.min_days, each.document_id, now, actor)
    finally:
        if erased:
            finish_erasures(ledger)
    return RetentionRun(
        dry_run=False,
        time=now,
        erased=tuple(erased),
        held=tuple(held),
        scrubbed=is_sqlite(ledger.database),
        clock_doubt=None,
    )


@retrying
def _erase_if_due(
    ledger: Ledger, min_days: int, document_id: str, now: datetime, actor: str
) -> list[str]:
    """Decides afresh, and appends only if no hold or schedule has come in between."""
    policy = Policy.load(ledger, min_days)
    retention, family = policy.judge(load_document(ledger, document_id))
    if retention.holds or retention.erase_at is None or retention.erase_at > now:
        return []
    changes = policy.schedules.changes
    if actor == SYSTEM and changes and now - ledger.true_time(changes[-1].position) < INTERVAL:
        return []
    append_erasures(ledger, family, policy.schedules, REASON, actor)
    return [each.id for each in family]


def _doubt_clock(policy: Policy, now: datetime, trust_clock: bool) -> str | None:
    clocks = policy.ledger.clocks()
    if abs(clocks.skew) > TOLERANCE:
        return clocks.describe_skew()
    if clocks.is_behind:
        return clocks.describe_behind()
    if trust_clock or (last := _last_known_time(policy)) is None or now - last <= MAX_PAUSE:
        return None
    return (
        f"The clock reads {now:%Y-%m-%d %H:%M} UTC, {(now - last).days:,} days after retention "
        "last ran or was first set. If it is right, run `onrecord retention run --trust-clock`."
    )


def _last_known_time(policy: Policy) -> datetime | None:
    """That of the last run, or else of the first call for an erasure. None if there is neither.

    Other events will not do, since a wrong clock stamps them without anybody's noticing.
    """
    ledger = policy.ledger
    if runs := ledger.about(RETENTION_RUNS):
        return ledger.true_time(runs[-1].position)
    catch_up(ledger)
    with read_transaction(ledger.database) as connection:
        first_upload = connection.scalar(select(func.min(expiries.c.position)))
    positions = [] if first_upload is None else [first_upload]
    for change in policy.schedules.changes:
        if change.event.periods and change.event.periods.erase_after_days:
            positions.append(change.position)
    return ledger.true_time(min(positions)) if positions else None
