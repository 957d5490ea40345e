"""Console sessions. They are rows in the database, so every server knows them, at any time."""

import hmac
import math
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, insert, select

from app.records.catalog.people import Person, admit
from app.records.catalog.principals import Caller, has_expired, hash_secret, require_key
from app.state.catalog import name_principals
from app.wiring import Service
from app.workspaces.credentials import new_secret
from ledger.database.connections import write_transaction
from ledger.database.statements import Statement
from ledger.database.tables import api_keys, sessions
from ledger.format.events import Role

COOKIE = "onrecord_session"
# Past this, a principal's oldest session is dropped, which bounds the table.
MAX_PER_PRINCIPAL = 100

_FIND = Statement(
    select(
        sessions.c.principal_id,
        sessions.c.name,
        sessions.c.person,
        sessions.c.ends_at_ms,
        api_keys.c.role,
        api_keys.c.expires_at,
    )
    .outerjoin(api_keys, api_keys.c.principal_id == sessions.c.principal_id)
    .where(sessions.c.token_hash == bindparam("hash"), sessions.c.ends_at_ms > bindparam("now"))
)


@dataclass(frozen=True)
class Session:
    caller: Caller
    name: str
    csrf: str
    ends_at_ms: int
    person: Person | None
    """None if the session was started with a key."""


def start_for_key(service: Service, key: str) -> str:
    """Starts a session and returns its cookie value, a random token unrelated to the key."""
    return _start(service, require_key(service.ledger, key), None)


def start_for_person(service: Service, person: Person, latest_end_ms: float = math.inf) -> str:
    caller = admit(service.ledger, person, service.settings.roles_of(person.groups))
    return _start(service, caller, person, latest_end_ms)


def find(service: Service, token: str) -> Session | None:
    """Looks up a live session. A revocation, an expiry or a new role map applies at once."""
    found = token and _FIND.fetch(service.ledger.database, hash=hash_secret(token), now=_now_ms())
    if not found:
        return None
    principal_id, name, stored, ends_at_ms, key_role, expires_at = found[0]
    person = Person.model_validate_json(stored) if stored else None
    roles: tuple[Role, ...]
    if person is None:
        roles = (key_role,) if key_role and not has_expired(expires_at) else ()
    elif person.issuer.rstrip("/") == (service.settings.oidc_issuer or "").rstrip("/"):
        roles = service.settings.roles_of(person.groups)
    else:
        roles = ()
    # Derived from the cookie, so that the database holds nothing that opens a session.
    csrf = hmac.new(token.encode(), b"csrf", "sha256").hexdigest()
    return Session(Caller(principal_id, roles), name, csrf, ends_at_ms, person) if roles else None


def end(service: Service, token: str) -> None:
    if token:
        with write_transaction(service.ledger.database) as connection:
            connection.execute(delete(sessions).where(sessions.c.token_hash == hash_secret(token)))


def new_token() -> str:
    return secrets.token_urlsafe(32)


def _start(
    service: Service, caller: Caller, person: Person | None, latest_end_ms: float = math.inf
) -> str:
    token, now = new_secret(service.ledger.workspace), _now_ms()
    row = {
        "token_hash": hash_secret(token),
        "principal_id": caller.id,
        "name": (name_principals(service.ledger).get(caller.id) or caller.id).replace("\0", ""),
        "person": person.model_dump_json() if person else None,
        "ends_at_ms": round(min(latest_end_ms, now + service.settings.session_hours * 3_600_000)),
    }
    own = select(sessions.c.token_hash).where(sessions.c.principal_id == caller.id)
    surplus = own.order_by(sessions.c.ends_at_ms.desc()).offset(MAX_PER_PRINCIPAL - 1)
    is_over = (sessions.c.ends_at_ms <= now) | sessions.c.token_hash.in_(surplus)
    with write_transaction(service.ledger.database) as connection:
        connection.execute(delete(sessions).where(is_over))
        connection.execute(insert(sessions).values(row))
    return token


def _now_ms() -> int:
    return round(time.time() * 1000)
