"""A witness (c2sp.org/tlog-witness): it cosigns a checkpoint only if the log has merely grown.

Its key and its memory are one SQLite file. A key that outlived its memory would cosign a fork.
"""

import secrets
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Literal, NamedTuple

import structlog

from ledger.format.envelope import timestamp
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError, RefusalError
from onrecord.proofs import merkle
from onrecord.proofs.cosignatures import WitnessKey, cosign
from onrecord.proofs.notes import (
    Checkpoint,
    Note,
    NoteError,
    SignatureError,
    SigningKey,
    VerifierKey,
    read_checkpoint,
)
from onrecord.proofs.witness_request import WitnessRequest

log = structlog.get_logger()

Fault = Literal["fork", "rollback", "inconsistent"]

_MAX_SIZE = 2**63 - 1
_TABLES = (
    "identity (key TEXT NOT NULL)",
    "cosigned (origin TEXT, size INTEGER, note TEXT, PRIMARY KEY (origin, size))",
    "refused (origin, fault, time, cosigned, refused TEXT UNIQUE, request)",
)


class Reply(NamedTuple):
    status: HTTPStatus
    body: str


class Evidence(Value):
    origin: str
    fault: Fault
    """`fork`: two roots for one size. `rollback`: a smaller size. `inconsistent`: a bad proof."""
    time: str
    cosigned: str
    """The checkpoint that the refused one is at odds with. The log signed both."""
    refused: str
    request: str


class Witness:
    def __init__(self, file: Path) -> None:
        self._file = file
        if not file.is_file():
            detail = f"There is no witness in {file}. Start one with `onrecord witness --log KEY`."
            raise RefusalError(Code.INVALID_REQUEST, detail)
        with _transaction(self._file) as database:
            [(text,)] = database.execute("SELECT key FROM identity")
        self._key = SigningKey.from_text(text)
        self.key = WitnessKey.of(self._key)

    @classmethod
    def open_or_create(cls, file: Path, name: str | None = None) -> "Witness":
        new = SigningKey.new(name or f"witness/{secrets.token_hex(8)}")
        try:
            SigningKey.from_text(new.to_text())
            if not file.exists():
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.touch(mode=0o600)
        except NoteError:
            detail = f"A witness's name has no space or plus sign, unlike {name!r}."
            raise RefusalError(Code.INVALID_REQUEST, detail) from None
        except OSError as error:
            detail = f"{file} cannot be written: {error.strerror}."
            raise RefusalError(Code.UNWRITABLE, detail) from None
        with _transaction(file) as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for table in _TABLES:
                    database.execute(f"CREATE TABLE {table}")
                database.execute("INSERT INTO identity VALUES (?)", [new.to_text()])
        witness = cls(file)
        if name not in (None, witness.key.name):
            detail = f"The witness in {file} is named {witness.key.name}. Give another --file."
            raise RefusalError(Code.INVALID_REQUEST, detail)
        return witness

    def add_checkpoint(self, body: bytes, logs: Collection[VerifierKey]) -> Reply:
        """`logs` are the keys to trust. A key's name is the origin that it may sign for."""
        try:
            request = WitnessRequest.from_text(body.decode())
            checkpoint = Checkpoint.from_text(request.note.text)
        except (NoteError, UnicodeDecodeError):
            return Reply(HTTPStatus.BAD_REQUEST, "This is no add-checkpoint request.\n")
        if not (keys := [key for key in logs if key.name == checkpoint.origin]):
            return Reply(HTTPStatus.NOT_FOUND, "This witness does not know that log.\n")
        if not (signed := _verified(request.note, keys)):
            return Reply(HTTPStatus.FORBIDDEN, "No key that this witness trusts signed it.\n")
        if checkpoint.size > _MAX_SIZE:
            return Reply(HTTPStatus.BAD_REQUEST, "The checkpoint's size is out of range.\n")
        # Checking and remembering are one transaction, or two requests could each pass.
        with _transaction(self._file) as database:
            return self._decide(database, request, signed, checkpoint)

    def _decide(
        self, database: sqlite3.Connection, request: WitnessRequest, signed: Note, new: Checkpoint
    ) -> Reply:
        def keep(fault: Fault, cosigned: str) -> None:
            log.warning("checkpoint refused", origin=new.origin, size=new.size, fault=fault)
            found = new.origin, fault, timestamp(datetime.now(UTC)), cosigned, signed.to_text()
            statement = "INSERT OR IGNORE INTO refused VALUES (?, ?, ?, ?, ?, ?)"
            database.execute(statement, [*found, request.to_text()])

        latest, twin = _cosigned(database, new.origin), _cosigned(database, new.origin, new.size)
        old = read_checkpoint(latest)[1] if latest else Checkpoint(new.origin, 0, merkle.EMPTY_ROOT)
        if twin and read_checkpoint(twin)[1].root != new.root:
            keep("fork", twin)
        elif latest and new.size < old.size:
            keep("rollback", latest)

        if request.old_size > new.size:
            return Reply(HTTPStatus.BAD_REQUEST, "The old size is above the checkpoint's.\n")
        if request.old_size != old.size:
            return Reply(HTTPStatus.CONFLICT, f"{old.size}\n")
        if not _extends(old, new, request.proof):
            if latest:
                keep("inconsistent", latest)
            return Reply(HTTPStatus.UNPROCESSABLE_ENTITY, "It does not extend the last one.\n")
        cosignature = cosign(self._key, signed.text, datetime.now(UTC))
        note = Note(signed.text, (*signed.signatures, cosignature)).to_text()
        row = new.origin, new.size, note
        database.execute("INSERT OR IGNORE INTO cosigned VALUES (?, ?, ?)", row)
        # Anyone can send an honest checkpoint with a bad proof. A good one clears it.
        database.execute("DELETE FROM refused WHERE refused = ?", [signed.to_text()])
        return Reply(HTTPStatus.OK, f"{cosignature.to_text()}\n")

    def checkpoints(self) -> dict[str, str]:
        """The last cosigned checkpoint of each log, by origin."""
        query = "SELECT origin, note, max(size) FROM cosigned GROUP BY origin"
        with _transaction(self._file) as database:
            return {origin: note for origin, note, _ in database.execute(query)}

    def evidence(self) -> list[Evidence]:
        with _transaction(self._file) as database:
            rows = database.execute("SELECT * FROM refused ORDER BY rowid").fetchall()
        return [Evidence(**dict(zip(Evidence.model_fields, row, strict=True))) for row in rows]


@contextmanager
def _transaction(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, isolation_level=None)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database
    except sqlite3.Error as error:
        detail = f"{file} cannot be used as a witness's file: {error}."
        raise LedgerError(Code.DATABASE_UNAVAILABLE, detail) from None


def _cosigned(database: sqlite3.Connection, origin: str, size: int | None = None) -> str | None:
    """The cosigned checkpoint of this size, or else the last."""
    query = "SELECT note FROM cosigned WHERE origin = ? AND size BETWEEN ? AND ? ORDER BY size DESC"
    sizes = (0, _MAX_SIZE) if size is None else (size, size)
    row = database.execute(f"{query} LIMIT 1", [origin, *sizes]).fetchone()
    return str(row[0]) if row else None


def _verified(note: Note, keys: Collection[VerifierKey]) -> Note | None:
    """The note with only its trusted signatures, if it has some and all of them hold."""
    signers = [key for key in keys if key.signatures_on(note)]
    try:
        for key in signers:
            key.verify(note)
    except SignatureError:
        return None
    return (
        Note(note.text, tuple(key.signatures_on(note)[0] for key in signers)) if signers else None
    )


def _extends(old: Checkpoint, new: Checkpoint, proof: tuple[bytes, ...]) -> bool:
    if old.size == 0:
        return not proof and (new.size > 0 or new.root == merkle.EMPTY_ROOT)
    try:
        merkle.verify_consistency(old.size, new.size, proof, old.root, new.root)
    except merkle.ProofError:
        return False
    return True
