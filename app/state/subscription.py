"""Follows the ledger's new events, whichever process appends them."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator

from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger

# One cheap query at this interval serves every listener, and works on any database or pooler.
POLL_SECONDS = 0.05
EVERYTHING = ""

Listener = Callable[[Envelope], None]


class EventSubscription:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._position = ledger.size() - 1
        self._listeners: dict[str, list[Listener]] = defaultdict(list)

    @contextlib.contextmanager
    def listening(self, listener: Listener, subject: str = EVERYTHING) -> Iterator[None]:
        self._listeners[subject].append(listener)
        try:
            yield
        finally:
            self._listeners[subject].remove(listener)
            if not self._listeners[subject]:
                del self._listeners[subject]

    async def poll(self) -> None:
        for envelope in await asyncio.to_thread(self._ledger.read, self._position):
            self._position = envelope.position
            for subject in (EVERYTHING, envelope.subject):
                for listener in self._listeners.get(subject, ()):
                    listener(envelope)
