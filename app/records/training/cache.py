"""A bounded disk cache of reviewed documents' hidden states. It is safe to delete.

Hidden states give a text away. Each entry is therefore encrypted under the salt of its document's
stored text, which an erasure deletes: the entries of a host that was off then are unreadable too.
"""

import hashlib
import secrets
from contextlib import suppress
from pathlib import Path

import structlog
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ledger.format.parts import Part

log = structlog.get_logger()

# Holds the most documents that a head learns from, at their longest, for the default model.
MAX_BYTES = 2**30
NONCE_BYTES = 12


class StatesCache:
    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder = folder
        self._max_bytes = max_bytes

    def get(self, reading: Part, key: bytes) -> bytes | None:
        """`key` covers everything that the states were made from. A damaged entry is a miss."""
        with suppress(OSError, InvalidTag, ValueError):
            sealed = (path := self._path(reading, key)).read_bytes()
            content = _cipher(reading).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], key)
            path.touch()
            return content
        return None

    def put(self, reading: Part, key: bytes, content: bytes) -> None:
        nonce = secrets.token_bytes(NONCE_BYTES)
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            sealed = nonce + _cipher(reading).encrypt(nonce, content, key)
            self._path(reading, key).write_bytes(sealed)
        except OSError as error:
            log.warning("states not cached", folder=str(self._folder), cause=error.strerror)

    def purge(self, document_id: str) -> None:
        for path in self._folder.glob(f"{_name(document_id.encode())}-*"):
            with suppress(OSError):
                path.unlink()

    def trim(self) -> None:
        """Deletes the least recently used entries that are over the budget."""
        entries = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                entries.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        room = self._max_bytes
        for _, size, path in sorted(entries, reverse=True):
            if (room := room - size) < 0:
                path.unlink(missing_ok=True)

    def _path(self, reading: Part, key: bytes) -> Path:
        # Salted, so that a name cannot confirm a guess at an erased text.
        return self._folder / f"{_name(reading.owner.encode())}-{_name(reading.salt + key)}"


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _cipher(reading: Part) -> AESGCM:
    return AESGCM(hashlib.sha256(b"onrecord hidden states\0" + reading.salt).digest())
