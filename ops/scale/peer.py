"""Appends the same events and parts to the `eventsourcing` library's store, for comparison."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from eventsourcing.persistence import ApplicationRecorder, StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore
from sqlalchemy import make_url

from ledger.database.connections import SQLITE_CACHE_KIB, SQLITE_LOG_PAGES
from ops.scale.generator import Transaction

MAX_WRITERS = 8


class Peer:
    def __init__(self, recorder: ApplicationRecorder) -> None:
        self._recorder = recorder
        self._versions: dict[str, int] = {}

    def size(self) -> int:
        return self._recorder.max_notification_id() or 0

    def append(self, *transactions: Transaction) -> None:
        self._recorder.insert_events([row for each in transactions for row in self._rows(each)])

    def _rows(self, transaction: Transaction) -> Iterable[StoredEvent]:
        """Makes a row for each event. Parts follow the first one's JSON, which costs least."""
        contents = b"".join(part.content for part in transaction.parts)
        for event in transaction.events:
            self._versions[event.stream] = version = self._versions.get(event.stream, -1) + 1
            state, contents = event.model_dump_json().encode() + contents, b""
            yield StoredEvent(event.stream, version, type(event).__name__, state)


@contextmanager
def open_peer(url: str) -> Iterator[Peer]:
    at = make_url(url)
    recorder: SQLiteApplicationRecorder | PostgresApplicationRecorder
    if at.drivername == "sqlite":
        file = SQLiteDatastore(str(at.database), pool_timeout=60, originator_id_type="text")
        with file.transaction(commit=False) as cursor:
            cursor.execute("PRAGMA synchronous")
            if cursor.fetchone()[0] != 2:
                raise RuntimeError("This SQLite does not default to synchronous=FULL.")
            # Tuned as ours is. Its writers are serialised, so its pool opens only one connection.
            cursor.execute(f"PRAGMA cache_size = -{SQLITE_CACHE_KIB}")
            cursor.execute(f"PRAGMA wal_autocheckpoint = {SQLITE_LOG_PAGES}")
        recorder = SQLiteApplicationRecorder(file)
    else:
        server = PostgresDatastore(
            *(at.database or "", at.host or "", at.port or 5432),
            *(at.username or "", at.password or ""),
            pool_size=MAX_WRITERS,
            originator_id_type="text",
        )
        recorder = PostgresApplicationRecorder(server)
    with closing(recorder.datastore):
        recorder.create_table()
        yield Peer(recorder)
