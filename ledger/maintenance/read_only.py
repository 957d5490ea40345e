"""Opens an SQLite ledger that cannot be written, by way of a private copy.

Even reading writes: SQLite's shared memory, a migration, the projections and the Merkle tree. On
a copy all of them work, and the original stays as it was handed over.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from ledger.maintenance.archive import DATABASE, KEYS
from ledger.signing.keystore import CHECKPOINT, KEY, NEXT_KEY
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError


class ReadOnlyLedger(Ledger):
    """A ledger on a private copy, where an event would be lost."""

    def append(self, *_: object, **__: object) -> NoReturn:
        raise read_only_error("The ledger")


def is_read_only(file: Path) -> bool:
    is_writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    return os.access(file, os.F_OK) and not is_writable


def read_only_error(what: object) -> LedgerError:
    detail = f"{what} is read-only, and this command writes to it. Check its permissions."
    return LedgerError(Code.DATABASE_UNAVAILABLE, detail)


@contextmanager
def private_copy(file: Path, keys: Path) -> Iterator[Path]:
    """Yields a temporary home, with the database and whichever key files this user may read."""
    with ExitStack() as stack:
        try:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="onrecord-")))
            # The keys come first, so that the copy is never behind its checkpoint.
            (home / KEYS).mkdir()
            for name in (CHECKPOINT, NEXT_KEY, KEY):
                with suppress(FileNotFoundError, PermissionError):
                    shutil.copyfile(keys / name, home / KEYS / name)
            _copy_database(file.resolve(), home / DATABASE)
        except (OSError, sqlite3.Error) as error:
            raise LedgerError(
                Code.DATABASE_UNAVAILABLE,
                f"Cannot copy the read-only ledger {file} to a temporary folder: {error}. "
                "Check its permissions, or set TMPDIR to a folder with room.",
            ) from None
        yield home


def _copy_database(source: Path, target: Path) -> None:
    while True:
        if Path(f"{source}-shm").exists():
            # Another user's server may be writing. Only SQLite can take a snapshot beside it.
            with (
                suppress(sqlite3.OperationalError),
                closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
                closing(sqlite3.connect(target)) as copy,
            ):
                original.backup(copy)
                return
        # The write-ahead log may hold the last events.
        before = _stamps(source)
        Path(f"{target}-wal").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{source}-wal", f"{target}-wal")
        shutil.copyfile(source, target)
        if _stamps(source) == before:
            return


def _stamps(source: Path) -> list[tuple[int, int]]:
    found = (path.stat() for path in (source, Path(f"{source}-wal")) if path.exists())
    return [(status.st_size, status.st_mtime_ns) for status in found]
