"""Each webhook destination's delivery position, and the lease of the server that delivers to it."""

from sqlalchemy import ColumnElement, Connection, select, text, update

from app.periodic import stay_awake
from app.queue.expiry import expiry_ms, has_lapsed
from ledger.database.connections import read_transaction, write_transaction
from ledger.database.tables import cursors
from ledger.store.ledger import Ledger

# Longer than one attempt at delivery. A killed server's destinations wait this long.
LEASE_SECONDS = 30
NOBODY = ""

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
    is_behind = (cursors.c.name == name) & (cursors.c.position < ledger.size() - 1)
    is_due = is_behind & cursors.c.gone_url_digest.is_(None)

    def is_free(connection: Connection) -> ColumnElement[bool]:
        return (cursors.c.holder == holder) | has_lapsed(connection, cursors.c.held_until_ms)

    # Read first, so that an idle server writes nothing.
    with read_transaction(ledger.database) as connection:
        may_take = connection.scalar(select(is_free(connection)).where(is_due))
    if may_take is not None:
        stay_awake()  # If another server has the lease, that one may die.
    if not may_take:
        return None
    with write_transaction(ledger.database) as connection:
        until = expiry_ms(connection, LEASE_SECONDS)
        lease = update(cursors).where(is_due, is_free(connection)).returning(cursors.c.position)
        position: int | None = connection.scalar(lease.values(holder=holder, held_until_ms=until))
    return position


def advance(ledger: Ledger, name: str, holder: str, position: int) -> bool:
    """Moves the cursor and renews its lease. Returns False if another server has taken over."""
    return _update(ledger, _held_by(name, holder), LEASE_SECONDS, position=position)


def renew(ledger: Ledger, name: str, holder: str) -> bool:
    return _update(ledger, _held_by(name, holder), LEASE_SECONDS)


def release(ledger: Ledger, name: str, holder: str) -> None:
    _update(ledger, _held_by(name, holder), holder=NOBODY)


def disable(ledger: Ledger, name: str, holder: str, url_digest: str) -> None:
    """Stops delivery on every server. The position is kept, so that nothing is skipped."""
    _update(ledger, _held_by(name, holder), holder=NOBODY, gone_url_digest=url_digest)


def enable(ledger: Ledger, name: str, *, unless_at: str = "") -> bool:
    """Returns whether it was disabled. One that was gone at the URL `unless_at` is left so."""
    is_gone = (cursors.c.name == name) & (cursors.c.gone_url_digest != unless_at)
    return _update(ledger, is_gone, gone_url_digest=None)


def disabled(ledger: Ledger) -> set[str]:
    with read_transaction(ledger.database) as connection:
        query = select(cursors.c.name).where(cursors.c.gone_url_digest.is_not(None))
        return set(connection.scalars(query))


def _held_by(name: str, holder: str) -> ColumnElement[bool]:
    return (cursors.c.name == name) & (cursors.c.holder == holder)


def _update(
    ledger: Ledger, row: ColumnElement[bool], lease_seconds: float = 0, **values: str | int | None
) -> bool:
    """Changes the row, if there is one. Without `lease_seconds`, its lease ends."""
    with write_transaction(ledger.database) as connection:
        values["held_until_ms"] = expiry_ms(connection, lease_seconds) if lease_seconds else 0
        return bool(connection.execute(update(cursors).where(row).values(values)).rowcount)
