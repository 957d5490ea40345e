"""Backs up a ledger with its keys, and restores it. Either may be SQLite or PostgreSQL."""

import base64
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import Connection, Engine, text

from ledger.database.connections import (
    SQLITE_PREFIX,
    autocommit_connection,
    connect,
    describe,
    is_sqlite,
    read_transaction,
    write_transaction,
)
from ledger.database.schema import migrate, require_current
from ledger.database.tables import workspaces
from ledger.format.value import Value
from ledger.maintenance import archive
from ledger.maintenance.transfer import require_empty, transfer
from ledger.signing.keystore import CHECKPOINT, KEY, NEXT_KEY, Keystore
from ledger.signing.signer import CheckpointSigner
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree
from ledger.verify.verifier import verify
from onrecord.errors import Code, LedgerError, VerificationError
from onrecord.proofs.notes import read_checkpoint

# In the order of writing. Without its checkpoint, a key would sign a ledger that is still empty.
_KEY_FILES = (CHECKPOINT, NEXT_KEY, KEY)
_SETTINGS = TypeAdapter(dict[str, str])


class Snapshot(Value):
    """A summary of the verified ledger in a backup."""

    events: int
    parts: int
    root_hash: str
    last_event_at: str | None
    key: str
    """The verifier key."""
    settings: dict[str, str] = Field(default={}, exclude=True, repr=False)
    """After a restore, those that were set for the workspace alone. They may hold secrets."""


def back_up(
    ledger: Ledger, keys: Path, path: Path, settings: Mapping[str, str] | None = None
) -> Snapshot:
    """Writes a backup without blocking appends, and only if the copy verifies."""
    archive.require_new_file(path)
    # A ledger that contradicts its last checkpoint must not pass for a good backup.
    CheckpointSigner(ledger, keys).checkpoint()
    with _staging(keys.parent) as folder:
        _copy(ledger, Keystore(keys), folder)
        with _open_copy(folder) as copy:
            snapshot = _sign_and_verify(copy, folder / archive.KEYS)
        if settings:
            (folder / archive.SETTINGS).write_bytes(_SETTINGS.dump_json(dict(settings), indent=2))
        archive.pack(folder, path)
    return snapshot


def _copy(ledger: Ledger, keys: Keystore, folder: Path) -> None:
    """Copies the keys and then the database, so that the copy is never behind its checkpoint.

    Locking the keys throughout would stop a server's signing. If a rotation comes in between,
    both are copied again.
    """
    while True:
        with keys.locked():
            signer = _read_key_files(keys)
        (folder / archive.DATABASE).unlink(missing_ok=True)
        _copy_database(ledger.database, folder / archive.DATABASE)
        with keys.locked():
            if all(keys.read(name) == signer.get(name) for name in (KEY, NEXT_KEY)):
                break
    copied = Keystore(folder / archive.KEYS)
    with copied.locked():
        _write_key_files(copied, signer)


def _copy_database(database: Engine, file: Path) -> None:
    """Copies one snapshot, without the free pages where erased bytes linger."""
    if is_sqlite(database):
        with autocommit_connection(database) as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(file),))
    with _connected(f"{SQLITE_PREFIX}{file}") as copy:
        migrate(copy)
        with write_transaction(copy) as target:
            # A backup is of one workspace, and holds nothing of the others.
            target.execute(workspaces.delete())
            if not is_sqlite(database):
                with read_transaction(database) as source:
                    transfer(source, target)


def restore(
    path: Path, url: str, keys: Path, *, checkpoints: Sequence[str] = (), new_signer: bool = False
) -> Snapshot:
    """Fills an empty database in one transaction, and gives `keys` the backup's signer.

    A key that signed events which the backup lacks would go on to sign others in their place.
    So a checkpoint beyond the backup is refused, unless `new_signer` leaves the key behind.
    """
    if not url.startswith(SQLITE_PREFIX) or Path(url.removeprefix(SQLITE_PREFIX)).exists():
        with _connected(url) as database, read_transaction(database) as target:
            require_empty(target)
    own = Keystore(keys)
    with _unpack_and_verify(path, keys.parent) as (copy, signer, settings), ExitStack() as stack:
        for signed in checkpoints:
            _require_consistent(copy, signed, may_be_behind=new_signer)
        if new_signer:
            signer = {}
        with own.locked():
            _require_no_other_signer(copy, own, signer)
            database = stack.enter_context(_connected(url))
            migrate(database)
            with read_transaction(copy.database) as source, write_transaction(database) as target:
                if is_sqlite(target):  # An empty file has no other host to displace.
                    target.execute(text("DELETE FROM signer"))
                _require_no_registered_signer(target, signer)
                transfer(source, target)
                # Before the commit. An empty ledger under this checkpoint takes no events, and can
                # be restored again, whereas a full one with no key would quietly get a new one.
                _write_key_files(own, signer)
        return _sign_and_verify(Ledger(database), keys).model_copy(update={"settings": settings})


@contextmanager
def _unpack_and_verify(
    path: Path, home: Path
) -> Iterator[tuple[Ledger, dict[str, str], dict[str, str]]]:
    """Gives the ledger, the signer's files and the settings."""
    with _staging(home) as folder, ExitStack() as stack:
        archive.unpack(path, folder)
        try:
            copy = stack.enter_context(_open_copy(folder))
            _verify(copy, CheckpointSigner(copy, folder / archive.KEYS))
        except LedgerError as error:
            cause = error.detail.replace(str(folder), str(path))
            if error.code in (Code.LEDGER_TOO_NEW, Code.DISK_FULL):
                raise LedgerError(error.code, cause) from None
            raise archive.invalid_backup(path, cause) from None
        yield copy, _read_key_files(Keystore(folder / archive.KEYS)), _read_settings(path, folder)


def _read_settings(path: Path, folder: Path) -> dict[str, str]:
    file = folder / archive.SETTINGS
    try:
        return _SETTINGS.validate_json(file.read_bytes()) if file.exists() else {}
    except ValidationError:
        raise archive.invalid_backup(path, f"Its {file.name} holds no settings.") from None


def _require_consistent(copy: Ledger, signed: str, *, may_be_behind: bool = False) -> None:
    checkpoint, size = read_checkpoint(signed)[1], copy.size()
    if checkpoint.size <= size and Tree(copy).root(checkpoint.size) != checkpoint.root:
        raise VerificationError(
            None,
            f"The backup does not match the checkpoint of {checkpoint.size} events. It was "
            "rewritten, or they are of different ledgers.",
        )
    if checkpoint.size > size and not may_be_behind:
        raise LedgerError(
            Code.BACKUP_BEHIND,
            f"The backup has {size} events, but {checkpoint.origin} has signed {checkpoint.size}. "
            "Use a newer backup. Or give up the later events, erasures and revocations included: "
            "restore with --new-signer into a home that has no keys.",
        )


def _require_no_other_signer(copy: Ledger, own: Keystore, signer: Mapping[str, str]) -> None:
    """The backup's own signer may be there already, as when a ledger moves within its home."""
    present = _read_key_files(own)
    if signer and CHECKPOINT in present and _origin(present) == _origin(signer):
        _require_consistent(copy, present.pop(CHECKPOINT))
    if not present.items() <= signer.items():
        raise LedgerError(
            Code.ALREADY_EXISTS,
            f"{own.folder} holds another signer, and a restore replaces nothing. "
            "Move that folder away and keep it, or use an empty ONRECORD_HOME.",
        )


def _require_no_registered_signer(target: Connection, signer: Mapping[str, str]) -> None:
    """Refuses an empty PostgreSQL ledger in which a server has already registered another key."""
    name = target.scalar(text("SELECT name FROM signer"))
    if name and not (signer and name == _origin(signer)):
        raise LedgerError(
            Code.ALREADY_EXISTS,
            f"{describe(target.engine)} has no events, but belongs to the signer {name}. Stop "
            "its servers and have its owner run `DELETE FROM signer`, or use another database.",
        )


def _origin(signer: Mapping[str, str]) -> str:
    return read_checkpoint(signer[CHECKPOINT])[1].origin


def _read_key_files(keys: Keystore) -> dict[str, str]:
    return {name: content for name in _KEY_FILES if (content := keys.read(name)) is not None}


def _write_key_files(keys: Keystore, signer: Mapping[str, str]) -> None:
    for name, content in signer.items():
        keys.write(name, content)


def _sign_and_verify(ledger: Ledger, keys: Path) -> Snapshot:
    signer = CheckpointSigner(ledger, keys)
    signer.checkpoint()
    return _verify(ledger, signer)


def _verify(ledger: Ledger, signer: CheckpointSigner) -> Snapshot:
    key = signer.verifier_key()
    found = verify(ledger, checkpoints=[signer.last() or ""], key=key)
    return Snapshot(
        events=found.events,
        parts=found.parts,
        root_hash=base64.b64encode(found.root).decode(),
        last_event_at=next((last.time for last in ledger.read(found.events - 2, 1)), None),
        key=key,
    )


@contextmanager
def _staging(home: Path) -> Iterator[Path]:
    """In the home, which is private and where SQLite is known to work. /tmp may be memory."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix="staging-", dir=home)
    except OSError as error:
        raise LedgerError(Code.UNWRITABLE, f"{home} cannot be written: {error.strerror}.") from None
    with staging as folder:
        yield Path(folder)


@contextmanager
def _open_copy(folder: Path) -> Iterator[Ledger]:
    """Opens the copy in a folder. Closing it checkpoints the WAL into the database file."""
    with _connected(f"{SQLITE_PREFIX}{folder / archive.DATABASE}") as database:
        require_current(database)
        yield Ledger(database)


@contextmanager
def _connected(url: str) -> Iterator[Engine]:
    database = connect(url)
    try:
        yield database
    finally:
        database.dispose()
