"""Decides what time it is, from the host's clock and the database's.

Time does not run backwards along the ledger. So a time that is too early spoils one event, and a
time that is too late spoils every later one. Where the clocks disagree, the earlier is believed.
"""

import logging
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from ledger.database.connections import is_sqlite
from ledger.database.statements import Statement
from ledger.format.envelope import Envelope

log = logging.getLogger(__name__)

# Synchronized hosts differ by far less, and a wrong time zone by far more.
TOLERANCE = timedelta(minutes=1)
# Both clocks may be wrong together, which nothing can tell from a ledger that was idle.
LONG_GAP = timedelta(days=30)

_SERVER_TIME = Statement(select(func.extract("epoch", func.clock_timestamp())))


class Clocks(NamedTuple):
    host: datetime
    database: datetime
    last_event: datetime | None

    @property
    def skew(self) -> timedelta:
        """How far the host's clock is ahead of the database's."""
        return self.host - self.database

    @property
    def now(self) -> datetime:
        """The preferred reading among those that are not behind the last event."""
        agree = abs(self.skew) <= TOLERANCE
        for reading in (self.host, self.database) if agree else sorted((self.host, self.database)):
            if self.last_event is None or self.last_event - reading <= TOLERANCE:
                return reading
        return self.host if agree else self.database

    @property
    def gap(self) -> timedelta:
        """The time since the last event."""
        return self.now - self.last_event if self.last_event else timedelta()

    @property
    def is_behind(self) -> bool:
        return self.gap < -TOLERANCE

    def describe_behind(self) -> str:
        return (
            f"The clock reads {_format(self.now)}, which is behind the last event's time, "
            f"{_format(self.now - self.gap)}. New events take that time, and keep the clock's "
            "reading beside it. Set the clock, or if it is right, run `onrecord reset-clock`."
        )

    def describe_gap(self) -> str:
        return (
            f"The clock reads {_format(self.now)}, {self.gap.days:,} days after the last event. "
            "No later event can take an earlier time, until `onrecord reset-clock` is run."
        )

    def describe_skew(self) -> str:
        return (
            f"This host's clock reads {_format(self.host)}, and the database's "
            f"{_format(self.database)}. The ledger goes by {_format(self.now)}. Set the wrong one."
        )


def read_clocks(connection: Connection, head_time: str) -> Clocks:
    host = datetime.now(UTC)
    return Clocks(host, _database_time(connection) or host, _parse(head_time))


def read_for_append(connection: Connection, head_time: str) -> Clocks:
    """Reads the clocks under the head lock, and warns of whatever is doubtful."""
    host, last_event = datetime.now(UTC), _parse(head_time)
    if last_event and abs(host - last_event) <= TOLERANCE:
        return Clocks(host, host, last_event)  # A busy ledger pays for no second clock.
    clocks = read_clocks(connection, head_time)
    if abs(clocks.skew) > TOLERANCE:
        log.warning(clocks.describe_skew())
    if clocks.gap > LONG_GAP:
        log.warning(clocks.describe_gap())
    return clocks


def latest_time(resets: Sequence[Envelope], position: int, time: str) -> str:
    """An event's time, or that of a later `ClockReset` if it is earlier. It never decreases."""
    return min([time, *(reset.time for reset in resets if reset.position > position)])


def _database_time(connection: Connection) -> datetime | None:
    if not is_sqlite(connection):
        [(seconds,)] = _SERVER_TIME.run(connection, {})
        return datetime.fromtimestamp(float(seconds), UTC)
    # SQLite has no clock, but the file system that holds it stamps each new file.
    folder = Path(str(connection.engine.url.database)).parent
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        return datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
    return None


def _parse(head_time: str) -> datetime | None:
    """An empty ledger has no time. `verify` names a malformed one."""
    with suppress(ValueError):
        return datetime.fromisoformat(head_time).astimezone(UTC)
    return None


def _format(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
