"""Keeps a process's connections few, however many ledgers it has open."""

import contextlib
import threading
from collections.abc import Iterator
from functools import partial

from sqlalchemy import URL, Engine, event

from ledger.database.connections import SQLITE_PREFIX, connect
from ledger.database.postgresql import SCHEMA, split_schema

# The SQLite files that were used last keep their idle connections. Reopening one takes about 1 ms.
NUM_WARM_FILES = 16
IDLE_CONNECTIONS_PER_FILE = 2
# Smaller than a lone ledger's, since there are many. The operating system caches the rest.
SQLITE_CACHE_KIB = 2048


class SharedConnections:
    """The schemas of a PostgreSQL database share one pool. SQLite files close when idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pools: dict[URL, Engine] = {}
        self._warm: dict[Engine, None] = {}
        """Least recently used first."""

    @contextlib.contextmanager
    def open(self, url: str) -> Iterator[Engine]:
        if not url.startswith(SQLITE_PREFIX):
            yield self._open_schema(url)
            return
        engine = connect(url, num_idle=IDLE_CONNECTIONS_PER_FILE, cache_kib=SQLITE_CACHE_KIB)
        event.listen(engine, "checkin", partial(self._keep_warm, engine))
        try:
            yield engine
        finally:
            engine.dispose()

    def close(self) -> None:
        for engine in self._pools.values():
            engine.dispose()

    def _open_schema(self, url: str) -> Engine:
        database, schema = split_schema(url)
        with self._lock:
            if database not in self._pools:
                self._pools[database] = connect(url)
            return self._pools[database].execution_options(**{SCHEMA: schema})

    def _keep_warm(self, engine: Engine, *_: object) -> None:
        with self._lock:
            self._warm.pop(engine, None)
            self._warm[engine] = None
            if len(self._warm) <= NUM_WARM_FILES:
                return
            del self._warm[coldest := next(iter(self._warm))]
        coldest.pool.dispose()
        coldest.clear_compiled_cache()
