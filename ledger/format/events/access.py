"""Events of principals and signing keys."""

from typing import ClassVar, Literal

from ledger.format.events.base import Event, event_type
from ledger.format.parts import PartRef

PRINCIPALS = "principals"
SIGNERS = "signers"

Role = Literal["writer", "reviewer", "auditor", "admin"]


class PrincipalEvent(Event):
    subject: ClassVar[str] = PRINCIPALS
    principal_id: str


@event_type
class PrincipalAdded(PrincipalEvent):
    """An API key was granted a role, or an operating system user first wrote from a shell."""

    credential: Literal["key", "shell"]
    role: Role
    name: PartRef


@event_type
class KeyExpirySet(PrincipalEvent):
    expires_at: str


@event_type
class PersonAdmitted(PrincipalEvent):
    """A person signed on for the first time, or with another name or other roles than before."""

    roles: tuple[Role, ...]
    name: PartRef
    identity: PartRef
    """The provider's issuer, a space, and its `sub` for this person."""


@event_type
class PrincipalRevoked(PrincipalEvent):
    pass


@event_type
class SigningKeyRotated(Event):
    subject: ClassVar[str] = SIGNERS
    old_key: str
    new_key: str
    handover: str
    """A note that names both keys and is signed by both."""


@event_type
class SignerStarted(Event):
    """A new signer took over, with no handover from the one before."""

    subject: ClassVar[str] = SIGNERS
    key: str
    replaces: str | None
    """The earlier signer's name, if the database had it."""
    reason: PartRef
