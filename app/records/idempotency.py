"""Lets a caller repeat a request whose answer it never saw, without doing the work twice."""

import hashlib
import json
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select

from ledger.database.connections import read_transaction
from ledger.database.tables import idempotency
from ledger.store.ledger import Ledger
from onrecord.errors import Code, ConflictError, RefusalError


@dataclass(frozen=True)
class Earlier:
    document_id: str
    created_id: str


@dataclass(frozen=True)
class Idempotency:
    """One caller's key for one operation. With no key, nothing is recalled or remembered."""

    actor: str
    operation: str
    key: str | None

    def recall(self, ledger: Ledger) -> Earlier | None:
        if self.key is None:
            return None
        with read_transaction(ledger.database) as connection:
            return self._find(connection)

    def remember(self, connection: Connection, document_id: str, created_id: str) -> None:
        """Runs inside the append, under the head lock, so of two racing requests one conflicts."""
        if self.key is None:
            return
        if self._find(connection):
            raise ConflictError("A request with this Idempotency-Key has just been recorded.")
        row = {"key_hash": self._hash, "document_id": document_id, "created_id": created_id}
        connection.execute(insert(idempotency).values(row))

    def _find(self, connection: Connection) -> Earlier | None:
        query = select(idempotency.c.document_id, idempotency.c.created_id)
        row = connection.execute(query.where(idempotency.c.key_hash == self._hash)).first()
        return Earlier(*row) if row else None

    @property
    def _hash(self) -> str:
        return hashlib.sha256(
            json.dumps([self.actor, self.operation, self.key]).encode()
        ).hexdigest()


def require_same(same_request: bool) -> None:
    if not same_request:
        raise RefusalError(
            Code.IDEMPOTENCY_MISMATCH,
            "This Idempotency-Key was used for a different request. Give each request its own.",
        )


def forget(connection: Connection, document_id: str) -> None:
    """Callers often derive a key from the file, so an erasure must reach it too."""
    connection.execute(delete(idempotency).where(idempotency.c.document_id == document_id))
