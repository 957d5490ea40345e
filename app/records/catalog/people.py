"""People whom an identity provider vouches for, and their admission to the record."""

import hashlib
import json

from sqlalchemy import delete

from app.records.append import note, retrying
from app.records.catalog.principals import Caller
from ledger.database.connections import write_transaction
from ledger.database.tables import sessions
from ledger.format.contents import Contents
from ledger.format.events import PRINCIPALS, PersonAdmitted, Role
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import expected_version, fold_principals


class Person(Value):
    """What a verified token says of its holder."""

    issuer: str
    subject: str
    name: str | None
    groups: tuple[str, ...]

    @property
    def id(self) -> str:
        """Only issuer and subject identify a person: a name or an address can be handed on."""
        digest = hashlib.sha256(json.dumps([self.issuer, self.subject]).encode())
        return f"person_{digest.hexdigest()[:24]}"


@retrying
def admit(ledger: Ledger, person: Person, roles: tuple[Role, ...]) -> Caller:
    """Puts a person on record when first seen, and again when their name or roles have changed."""
    if not roles:
        raise RefusalError(
            Code.FORBIDDEN,
            f"{person.name or person.subject} is in no group that has a role here. The provider "
            f"gave these groups: {', '.join(person.groups) or 'none'}. ONRECORD_OIDC_ROLES gives "
            "groups their roles.",
        )
    history = ledger.about(PRINCIPALS)
    known = fold_principals(history).get(person.id)
    known_name = Contents(ledger.parts).note(known.name) if known else None
    # An access token seldom holds a name.
    name = person.name or known_name or person.subject
    if not (known and (known.roles, known_name) == (roles, name)):
        name_part = note(person.id, name, "name")
        identity = note(person.id, f"{person.issuer} {person.subject}", "subject")
        event = PersonAdmitted(
            principal_id=person.id, roles=roles, name=name_part.ref, identity=identity.ref
        )
        ledger.append(
            [event],
            actor=person.id,
            parts=[name_part, identity],
            unchanged=expected_version(PRINCIPALS, history),
        )
    return Caller(person.id, roles)


def end_sessions(ledger: Ledger, person_id: str) -> int:
    """Signs a person out everywhere. The provider decides whether they can sign on again."""
    known = fold_principals(ledger.about(PRINCIPALS)).get(person_id)
    if known is None or known.credential != "sign_on":
        raise RefusalError(
            Code.UNKNOWN_PERSON, "Nobody has that id. The list of people shows their ids."
        )
    with write_transaction(ledger.database) as connection:
        own = sessions.c.principal_id == person_id
        return connection.execute(delete(sessions).where(own)).rowcount
