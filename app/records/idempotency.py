"""Idempotency keys: a repeated request gets the first one's result, and does no new work."""

import hashlib
import json
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select

from ledger.database.connections import read_transaction
from ledger.database.tables import idempotency
from ledger.store.ledger import Ledger
from onrecord.errors import Code, ConflictError, RefusalError


@dataclass(frozen=True)
class EarlierResult:
    document_id: str
    created_id: str


@dataclass(frozen=True)
class Idempotency:
    """One caller's key for one operation. Without a key, both methods do nothing."""

    actor: str
    operation: str
    key: str | None

    def lookup(self, ledger: Ledger) -> EarlierResult | None:
        if self.key is None:
            return None
        with read_transaction(ledger.database) as connection:
            return self._find(connection)

    def store(self, connection: Connection, document_id: str, created_id: str) -> None:
        """Stores the key under the append's head lock, so one of two racing requests conflicts."""
        if self.key is None:
            return
        if self._find(connection):
            raise ConflictError("A request with this Idempotency-Key has just been recorded.")
        row = {"key_hash": self._hash, "document_id": document_id, "created_id": created_id}
        connection.execute(insert(idempotency).values(row))

    def _find(self, connection: Connection) -> EarlierResult | None:
        query = select(idempotency.c.document_id, idempotency.c.created_id)
        row = connection.execute(query.where(idempotency.c.key_hash == self._hash)).first()
        return EarlierResult(*row) if row else None

    @property
    def _hash(self) -> str:
        scoped_key = json.dumps([self.actor, self.operation, self.key])
        return hashlib.sha256(scoped_key.encode()).hexdigest()


def require_same(same_request: bool) -> None:
    if not same_request:
        raise RefusalError(
            Code.IDEMPOTENCY_MISMATCH,
            "This Idempotency-Key was used for a different request. Give each request its own.",
        )


def forget(connection: Connection, document_id: str) -> None:
    """Deletes an erased document's keys, because callers often derive them from the file."""
    connection.execute(delete(idempotency).where(idempotency.c.document_id == document_id))
