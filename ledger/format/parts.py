"""Parts: erasable content, held outside the envelopes that commit to it."""

import hashlib
import secrets
from dataclasses import dataclass
from functools import cached_property

from ledger.format.value import Value

SALT_BYTES = 32


class PartRef(Value):
    """How an envelope names a part. The salt makes the commitment a random id as well."""

    commitment: str
    owner: str

    @property
    def key(self) -> tuple[str, str]:
        """As in the table of parts."""
        return self.owner, self.commitment

    def __hash__(self) -> int:
        # Pydantic's own takes several times as long, and references are keys everywhere.
        return hash(self.commitment)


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
    """None for columns that hold no part at all."""
    # The hash alone would allow bytes to move between the salt and the content.
    if isinstance(salt, bytes) and len(salt) == SALT_BYTES and isinstance(content, bytes):
        return _digest(salt, content)
    return None


def _digest(salt: bytes, content: bytes) -> str:
    digest = hashlib.sha256(salt)
    digest.update(content)
    return digest.hexdigest()
