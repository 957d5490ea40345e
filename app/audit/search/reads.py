"""Queries the record of reads."""

from collections.abc import Iterator

from sqlalchemy import select

from app.state.as_of import parse_time
from app.state.catalog import name_principals
from app.state.record import load_document
from ledger.database.connections import read_transaction
from ledger.database.id_lists import is_id
from ledger.database.tables import reads
from ledger.format.envelope import timestamp
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from ledger.store.reads import EVERYTHING, SHELL, last_seal

BATCH = 200


class ReadView(Value):
    number: int
    time: str
    actor_id: str
    actor_name: str | None
    via: str
    """`api`, `console` or `command`."""
    action: str
    """The route's operation id, or the command's name."""
    documents: tuple[str, ...]
    """Those whose content was loaded for the answer. A backup has `*`."""
    sealed: bool
    """Whether an event of the ledger covers it yet."""


def find_reads(
    ledger: Ledger,
    *,
    document_id: str | None = None,
    actor_id: str | None = None,
    action: str | None = None,
    since: str | None = None,
    until: str | None = None,
    before: int | None = None,
) -> Iterator[ReadView]:
    """Yields the matching reads, newest first."""
    query = select(reads).order_by(reads.c.number.desc()).limit(BATCH)
    if document_id is not None:
        received = load_document(ledger, document_id).received.time
        in_backup = (reads.c.documents == EVERYTHING) & (reads.c.time >= received)
        query = query.where(reads.c.documents.contains(document_id, autoescape=True) | in_backup)
    for column, value in ((reads.c.actor, actor_id), (reads.c.action, action)):
        if value is not None:
            # What is no id matches nothing, and the database may reject it.
            query = query.where(column == (value if is_id(value) else ""))
    if since is not None:
        query = query.where(reads.c.time >= timestamp(parse_time(since, end_of_day=False)))
    if until is not None:
        query = query.where(reads.c.time <= timestamp(parse_time(until, end_of_day=True)))
    names = name_principals(ledger)
    while True:
        with read_transaction(ledger.database) as connection:
            _, sealed = last_seal(connection)
            page = query if before is None else query.where(reads.c.number < before)
            rows = connection.execute(page).all()
        for row in rows:
            is_shell = row.actor.startswith(SHELL)
            yield ReadView(
                number=row.number,
                time=row.time,
                actor_id=row.actor,
                actor_name=row.actor.removeprefix(SHELL) if is_shell else names.get(row.actor),
                via=row.via,
                action=row.action,
                documents=tuple(row.documents.split()),
                sealed=row.number < sealed,
            )
        if len(rows) < BATCH:
            return
        before = rows[-1].number
