"""Principals: API keys with their roles, and users of the command line."""

import getpass
import hashlib
import os
import secrets
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, delete, insert, select

from app.records.append import new_id, note, replace_surrogates, retrying
from app.state.catalog import KeyView, list_keys
from ledger.database.statements import Statement
from ledger.database.tables import api_keys
from ledger.format.contents import Contents
from ledger.format.events import PRINCIPALS, PrincipalAdded, PrincipalRevoked, Role
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.catalog import expected_version, fold_principals

_callers = select(api_keys.c.principal_id, api_keys.c.role)
_FIND_CALLER = Statement(_callers.where(api_keys.c.key_hash == bindparam("key_hash")))


@dataclass(frozen=True)
class Caller:
    id: str
    role: Role


class NewKey(Value):
    key: str
    """Shown this once; only its hash is kept."""
    key_id: str
    role: Role


def create_key(ledger: Ledger, role: Role, name: str | None, *, actor: str) -> NewKey:
    new = NewKey(key=f"onr_{secrets.token_urlsafe(32)}", key_id=new_id("key"), role=role)
    name_part = note(new.key_id, f"{role} key" if name is None else name, "name")
    event = PrincipalAdded(principal_id=new.key_id, credential="key", role=role, name=name_part.ref)

    def insert_hash(connection: Connection) -> None:
        row = {"key_hash": _hash(new.key), "principal_id": new.key_id, "role": role}
        connection.execute(insert(api_keys).values(row))

    ledger.append([event], actor=actor, parts=[name_part], also=insert_hash)
    return new


@retrying
def revoke_key(ledger: Ledger, principal_id: str, *, actor: str) -> KeyView:
    history = ledger.about(PRINCIPALS)
    principal = fold_principals(history).get(principal_id)
    if principal is None or principal.added.event.credential != "key":
        raise RefusalError(
            Code.UNKNOWN_KEY, "No key has that id. The list of keys shows their ids."
        )

    def delete_hash(connection: Connection) -> None:
        connection.execute(delete(api_keys).where(api_keys.c.principal_id == principal_id))

    if not principal.revoked:
        event = PrincipalRevoked(principal_id=principal_id)
        ledger.append(
            [event], actor=actor, unchanged=expected_version(PRINCIPALS, history), also=delete_hash
        )
    return next(key for key in list_keys(ledger) if key.key_id == principal_id)


def authenticate(ledger: Ledger, key: str) -> Caller | None:
    rows = _FIND_CALLER.fetch(ledger.database, key_hash=_hash(key))
    return Caller(*rows[0]) if rows else None


def _hash(key: str) -> str:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(replace_surrogates(key).encode()).hexdigest()


@retrying
def shell_actor(ledger: Ledger) -> str:
    """Returns the OS user's principal id. It is an admin, since it can open the database itself."""
    user, contents = _user_name(), Contents(ledger.parts)
    history = ledger.about(PRINCIPALS)
    for principal in fold_principals(history).values():
        added = principal.added.event
        if added.credential == "shell" and contents.note(added.name) == user:
            return added.principal_id
    id_ = new_id("user")
    name_part = note(id_, user, "name")
    event = PrincipalAdded(principal_id=id_, credential="shell", role="admin", name=name_part.ref)
    ledger.append(
        [event], actor=id_, parts=[name_part], unchanged=expected_version(PRINCIPALS, history)
    )
    return id_


def _user_name() -> str:
    try:
        return replace_surrogates(getpass.getuser())
    except (KeyError, OSError):  # Containers often run as a user that has no name.
        return f"uid {os.getuid()}"
