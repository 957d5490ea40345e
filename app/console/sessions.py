"""Console sessions. They live in this process's memory, so a restart ends them all."""

import secrets
import threading
import time
from dataclasses import dataclass

from app.records.catalog.principals import Caller, authenticate
from ledger.format.contents import Contents
from ledger.format.events import PRINCIPALS
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.catalog import Principal, fold_principals

COOKIE = "onrecord_session"
# A working day.
LIFETIME_HOURS = 12
# Past this, a key's oldest session is dropped, which bounds memory.
MAX_PER_KEY = 100


@dataclass(frozen=True)
class Session:
    caller: Caller
    name: str
    csrf: str
    ends_at: float


class Sessions:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self._by_token: dict[str, Session] = {}

    def start(self, key: str) -> str:
        """Starts a session and returns its cookie value, a random token unrelated to the key."""
        if (caller := authenticate(self._ledger, key)) is None:
            raise RefusalError(Code.UNAUTHORIZED, "This key is unknown here, or has been revoked.")
        name = Contents(self._ledger.parts).note(self._principal(caller).added.event.name)
        token, now = new_token(), time.time()
        with self._lock:
            live = {t: each for t, each in self._by_token.items() if each.ends_at > now}
            own = [t for t, each in live.items() if each.caller == caller]
            if len(own) >= MAX_PER_KEY:
                del live[own[0]]
            live[token] = Session(
                caller, name or caller.id, new_token(), now + LIFETIME_HOURS * 3600
            )
            self._by_token = live
        return token

    def find(self, token: str) -> Session | None:
        """Looks up a live session. It reads the ledger, so that a revocation applies at once."""
        session = self._by_token.get(token)
        if session and session.ends_at > time.time():
            return None if self._principal(session.caller).revoked else session
        return None

    def end(self, token: str) -> None:
        with self._lock:
            self._by_token.pop(token, None)

    def _principal(self, caller: Caller) -> Principal:
        return fold_principals(self._ledger.about(PRINCIPALS))[caller.id]


def new_token() -> str:
    return secrets.token_urlsafe(32)
