"""Principals: API keys with their roles, and users of the command line."""

import getpass
import hashlib
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, insert, select

from app.records.append import new_id, note, replace_surrogates, retrying
from app.state.as_of import parse_time
from app.state.catalog import KeyView, list_keys
from app.workspaces.credentials import KEY_PREFIX, new_secret
from ledger.database.statements import Statement
from ledger.database.tables import api_keys
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope, timestamp
from ledger.format.events import (
    PRINCIPALS,
    Event,
    KeyExpirySet,
    PrincipalAdded,
    PrincipalRevoked,
    Role,
)
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from ledger.store.reads import SHELL
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import expected_version, fold_principals

DURATION = re.compile(r"([0-9]{1,5})([dh])")

_callers = select(api_keys.c.principal_id, api_keys.c.role, api_keys.c.expires_at)
_FIND_CALLER = Statement(_callers.where(api_keys.c.key_hash == bindparam("key_hash")))


@dataclass(frozen=True)
class Caller:
    id: str
    roles: tuple[Role, ...]
    """A key has one. A person has those of all their groups."""

    @property
    def role(self) -> Role:
        """The role that may see the most."""
        return min(self.roles, key=("admin", "auditor", "reviewer", "writer").index)


class NewKey(Value):
    key: str
    """Shown this once; only its hash is kept."""
    key_id: str
    role: Role
    expires_at: str | None = None


def create_key(
    ledger: Ledger, role: Role, name: str | None, *, actor: str, expires: str | None = None
) -> NewKey:
    """Makes a key. `expires` is a time, the last day on which it works, or such as 90d or 12h."""
    expires_at = None if expires is None else _parse_expiry(expires)
    new = NewKey(
        key=f"{KEY_PREFIX}{new_secret(ledger.workspace)}",
        key_id=new_id("key"),
        role=role,
        expires_at=expires_at,
    )
    name_part = note(new.key_id, f"{role} key" if name is None else name, "name")
    events: list[Event] = [
        PrincipalAdded(principal_id=new.key_id, credential="key", role=role, name=name_part.ref)
    ]
    if expires_at:
        events.append(KeyExpirySet(principal_id=new.key_id, expires_at=expires_at))

    def insert_hash(connection: Connection) -> None:
        row = {"key_hash": hash_secret(new.key), "principal_id": new.key_id, "role": role}
        connection.execute(insert(api_keys).values(**row, expires_at=expires_at))

    ledger.append(events, actor=actor, parts=[name_part], also=insert_hash)
    return new


def _parse_expiry(text: str) -> str:
    now = datetime.now(UTC)
    if duration := DURATION.fullmatch(text.strip()):
        expiry = now + timedelta(hours=int(duration[1]) * (24 if duration[2] == "d" else 1))
    else:
        try:
            expiry = parse_time(text, end_of_day=True)
        except RefusalError as error:
            raise RefusalError(error.code, f"{error.detail} Or give a span: 90d, 12h.") from None
    if expiry <= now:
        raise RefusalError(Code.INVALID_TIME, f"The expiry {text!r} is not in the future.")
    return timestamp(expiry)


@retrying
def revoke_key(ledger: Ledger, principal_id: str, *, actor: str) -> KeyView:
    history = ledger.about(PRINCIPALS)
    principal = fold_principals(history).get(principal_id)
    if principal is None or principal.credential != "key":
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
    rows = _FIND_CALLER.fetch(ledger.database, key_hash=hash_secret(key))
    if not rows:
        return None
    principal_id, role, expires_at = rows[0]
    if has_expired(expires_at):
        raise RefusalError(Code.UNAUTHORIZED, f"This key expired at {expires_at[:19]}Z.")
    return Caller(principal_id, (role,))


def require_key(ledger: Ledger, key: str) -> Caller:
    if caller := authenticate(ledger, key):
        return caller
    raise RefusalError(Code.UNAUTHORIZED, "This key is unknown here, or has been revoked.")


def has_expired(expires_at: str | None) -> bool:
    return expires_at is not None and datetime.fromisoformat(expires_at).timestamp() <= time.time()


def hash_secret(secret: str) -> str:
    # Keys and session tokens are 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(replace_surrogates(secret).encode()).hexdigest()


@retrying
def shell_actor(ledger: Ledger) -> str:
    """Returns the OS user's principal id. It is an admin, since it can open the database itself."""
    user, history = _user_name(), ledger.about(PRINCIPALS)
    if known := _find_user(ledger, history, user):
        return known
    id_ = new_id("user")
    name_part = note(id_, user, "name")
    event = PrincipalAdded(principal_id=id_, credential="shell", role="admin", name=name_part.ref)
    ledger.append(
        [event], actor=id_, parts=[name_part], unchanged=expected_version(PRINCIPALS, history)
    )
    return id_


def shell_reader(ledger: Ledger) -> str:
    """Names the OS user without adding a principal, since a read appends no event."""
    user = _user_name()
    return _find_user(ledger, ledger.about(PRINCIPALS), user) or SHELL + user


def _find_user(ledger: Ledger, history: list[Envelope], user: str) -> str | None:
    contents = Contents(ledger.parts)
    for id_, principal in fold_principals(history).items():
        if principal.credential == "shell" and contents.note(principal.name) == user:
            return id_
    return None


def _user_name() -> str:
    try:
        return replace_surrogates(getpass.getuser())
    except (KeyError, OSError):  # Containers often run as a user that has no name.
        return f"uid {os.getuid()}"
