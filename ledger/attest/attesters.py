"""Clients of a witness (c2sp.org/tlog-witness) and of a timestamp authority (RFC 3161).

They send a checkpoint or its hash, never content. No message quotes a URL, which may hold a token.
"""

import re
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit

from ledger.attest.store import Row
from ledger.format.envelope import timestamp
from ledger.store.tree import Tree
from onrecord.errors import Code, LedgerError
from onrecord.proofs.cosignatures import WitnessKey, cosigned_at
from onrecord.proofs.notes import Checkpoint, Note, NoteError
from onrecord.proofs.timeline import Kind
from onrecord.proofs.witness_request import WitnessRequest

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

# Several times a timestamp with a whole chain of certificates.
MAX_RESPONSE_BYTES = 2**16

_FORK = "It holds another history of this log, and refuses this one as a fork."
_REFUSALS: dict[int, str] = {
    HTTPStatus.NOT_FOUND: "It does not know this log, or the URL is wrong. Give its operator the "
    "key from `onrecord signing-key show`.",
    HTTPStatus.FORBIDDEN: "It does not trust this signing key. After a rotation, give its operator "
    "the key from `onrecord signing-key show`.",
    HTTPStatus.CONFLICT: _FORK,
    HTTPStatus.UNPROCESSABLE_ENTITY: _FORK,
}


@dataclass(frozen=True)
class WitnessClient:
    kind: ClassVar[Kind] = "witness"

    key: WitnessKey
    url: str = field(repr=False)
    interval: float

    @property
    def id(self) -> str:
        return str(self.key)

    def attest(self, note: Note, old_size: int, tree: Tree, timeout: float) -> Row:
        size = Checkpoint.from_text(note.text).size

        def submit(old: int) -> tuple[int, bytes]:
            body = WitnessRequest(old, tuple(tree.consistency(old, size)), note).to_text()
            url = f"{self.url.rstrip('/')}/add-checkpoint"
            return _post(url, body.encode(), "text/plain; charset=utf-8", timeout)

        status, body = submit(old_size if old_size <= size else 0)
        if status == HTTPStatus.CONFLICT and re.fullmatch(rb"[0-9]{1,20}\n?", body):
            if (seen := int(body)) > size:
                raise _refused(f"It has cosigned {seen} events, and refuses a rollback to {size}.")
            status, body = submit(seen)
        if status != HTTPStatus.OK:
            raise _refused(_REFUSALS.get(status, f"It answered with the status {status}."))
        try:
            answered = Note.from_text(note.to_text() + body.decode(errors="replace"))
        except NoteError:
            raise _refused("Its answer is no cosignature. Check the URL.") from None
        self.key.verify(answered)
        cosignature = self.key.signatures_on(answered)[0]
        cosigned = Note(note.text, (*note.signatures, cosignature)).to_text()
        return Row(self.id, size, self.id, timestamp(cosigned_at(cosignature)), cosigned, None)


@dataclass(frozen=True)
class TimestampClient:
    kind: ClassVar[Kind] = "timestamp"

    roots: tuple["Certificate", ...]
    url: str = field(repr=False)
    interval: float

    @property
    def id(self) -> str:
        """The host and port."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def attest(self, note: Note, old_size: int, tree: Tree, timeout: float) -> Row:
        from onrecord.proofs.timestamps import Timestamp, timestamp_request

        request = timestamp_request(note.text)
        status, der = _post(self.url, request.as_bytes(), "application/timestamp-query", timeout)
        if status != HTTPStatus.OK:
            raise _refused(f"It answered with the status {status}.")
        token = Timestamp.from_bytes(der, note.text)
        token.verify(self.roots, request.nonce)
        size, time = Checkpoint.from_text(note.text).size, timestamp(token.time)
        return Row(self.id, size, token.authority, time, note.to_text(), der)


Attester = WitnessClient | TimestampClient


def _post(url: str, body: bytes, media_type: str, timeout: float) -> tuple[int, bytes]:
    import httpx2

    headers = {"Content-Type": media_type, "User-Agent": "onrecord"}
    try:
        with httpx2.stream("POST", url, content=body, headers=headers, timeout=timeout) as response:
            data = b""
            for chunk in response.iter_bytes():
                if len(data := data + chunk) > MAX_RESPONSE_BYTES:
                    raise _refused(f"Its answer is over {MAX_RESPONSE_BYTES:,} bytes long.")
            return response.status_code, data
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise _refused(f"It cannot be reached ({type(error).__name__}).") from None


def _refused(detail: str) -> LedgerError:
    return LedgerError(Code.SERVER_REFUSED, detail)
