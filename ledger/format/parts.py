"""Parts: erasable content, stored outside the envelopes that hold its salted hash."""

import hashlib
import secrets
from dataclasses import dataclass
from functools import cached_property

from ledger.format.value import Value

SALT_BYTES = 32


class PartRef(Value):
    """An envelope's reference to a part. Being salted, the commitment is also a random id."""

    commitment: str
    owner: str

    @property
    def key(self) -> tuple[str, str]:
        """The primary key in the `parts` table."""
        return self.owner, self.commitment


@dataclass(frozen=True)
class Part:
    owner: str
    salt: bytes
    content: bytes

    @classmethod
    def new(cls, owner: str, content: bytes) -> "Part":
        return cls(owner, secrets.token_bytes(SALT_BYTES), content)

    @cached_property
    def ref(self) -> PartRef:
        return PartRef(commitment=_digest(self.salt, self.content), owner=self.owner)


def commitment_to(salt: object, content: object) -> str | None:
    """The commitment of a stored row, or None if its columns are malformed."""
    # The hash alone would allow bytes to move between the salt and the content.
    if isinstance(salt, bytes) and len(salt) == SALT_BYTES and isinstance(content, bytes):
        return _digest(salt, content)
    return None


def _digest(salt: bytes, content: bytes) -> str:
    digest = hashlib.sha256(salt)
    digest.update(content)
    return digest.hexdigest()
