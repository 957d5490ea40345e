"""Each webhook destination's delivery position, and the lease of the server that delivers to it."""

import time

from sqlalchemy import ColumnElement, or_, select, text, update

from ledger.database.connections import read_transaction, write_transaction
from ledger.database.tables import cursors
from ledger.store.ledger import Ledger

# Longer than one attempt at delivery. A killed server's destinations wait this long.
LEASE_SECONDS = 30
NOBODY = ""
# A disabled destination's lease never ends. Its holder is this, and the digest of the URL.
GONE = "gone:"
NEVER_MS = 2**63 - 1

_ENROL = text(
    "INSERT INTO cursors (name, position, holder, held_until_ms) "
    "VALUES (:name, :position, :holder, 0) ON CONFLICT DO NOTHING"
)


def enrol(ledger: Ledger, name: str) -> None:
    """Creates a new destination's cursor at the latest event. An existing cursor is kept."""
    if name not in positions(ledger):
        row = {"name": name, "position": ledger.size() - 1, "holder": NOBODY}
        with write_transaction(ledger.database) as connection:
            connection.execute(_ENROL, row)


def positions(ledger: Ledger) -> dict[str, int]:
    with read_transaction(ledger.database) as connection:
        rows = connection.execute(select(cursors.c.name, cursors.c.position))
        return {row.name: row.position for row in rows}


def claim(ledger: Ledger, name: str, holder: str) -> int | None:
    """Leases a cursor and returns its position, or None if it is up to date or leased elsewhere."""
    is_free = or_(cursors.c.holder == holder, cursors.c.held_until_ms <= _now_ms())
    wanted = (cursors.c.name == name) & is_free & (cursors.c.position < ledger.size() - 1)
    # Read first, so that an idle server writes nothing.
    with read_transaction(ledger.database) as connection:
        if connection.scalar(select(cursors.c.name).where(wanted)) is None:
            return None
    lease = update(cursors).where(wanted).values(holder=holder, held_until_ms=_expiry_ms())
    with write_transaction(ledger.database) as connection:
        position: int | None = connection.scalar(lease.returning(cursors.c.position))
    return position


def advance(ledger: Ledger, name: str, holder: str, position: int) -> bool:
    """Moves the cursor and renews its lease. Returns False if another server has taken over."""
    return _update(ledger, _held_by(name, holder), position=position, held_until_ms=_expiry_ms())


def renew(ledger: Ledger, name: str, holder: str) -> bool:
    return _update(ledger, _held_by(name, holder), held_until_ms=_expiry_ms())


def release(ledger: Ledger, name: str, holder: str) -> None:
    _update(ledger, _held_by(name, holder), holder=NOBODY, held_until_ms=0)


def disable(ledger: Ledger, name: str, holder: str, url_digest: str) -> None:
    """Stops delivery on every server. The position is kept, so that nothing is skipped."""
    _update(ledger, _held_by(name, holder), holder=GONE + url_digest, held_until_ms=NEVER_MS)


def enable(ledger: Ledger, name: str, *, unless_at: str = "") -> bool:
    """Returns whether it was disabled. One that was gone at the URL `unless_at` is left so."""
    is_gone = cursors.c.holder.startswith(GONE) & (cursors.c.holder != GONE + unless_at)
    return _update(ledger, (cursors.c.name == name) & is_gone, holder=NOBODY, held_until_ms=0)


def disabled(ledger: Ledger) -> set[str]:
    with read_transaction(ledger.database) as connection:
        query = select(cursors.c.name).where(cursors.c.holder.startswith(GONE))
        return set(connection.scalars(query))


def _held_by(name: str, holder: str) -> ColumnElement[bool]:
    return (cursors.c.name == name) & (cursors.c.holder == holder)


def _update(ledger: Ledger, condition: ColumnElement[bool], **values: str | int) -> bool:
    with write_transaction(ledger.database) as connection:
        return bool(connection.execute(update(cursors).where(condition).values(values)).rowcount)


def _expiry_ms() -> int:
    return _now_ms() + round(LEASE_SECONDS * 1000)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
