"""Follows the ledger's new events, whichever process appends them."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator

from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger

# One cheap query at this interval serves every listener, and works on any database or pooler.
POLL_SECONDS = 0.05
ALL_SUBJECTS = ""

Listener = Callable[[Envelope], None]


class EventSubscription:
    """Passes each event appended from now on to the listeners of its subject."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._position = ledger.size() - 1
        self._listeners: dict[str, list[Listener]] = defaultdict(list)

    @contextlib.contextmanager
    def listening(self, listener: Listener, subject: str = ALL_SUBJECTS) -> Iterator[None]:
        self._listeners[subject].append(listener)
        try:
            yield
        finally:
            self._listeners[subject].remove(listener)
            if not self._listeners[subject]:
                del self._listeners[subject]

    async def poll(self) -> None:
        """Raises LedgerTooNewError at an unknown event type, and never moves past it."""
        for envelope in await asyncio.to_thread(self._ledger.read, self._position):
            self._position = envelope.position
            for subject in (ALL_SUBJECTS, envelope.subject):
                for listener in self._listeners.get(subject, ()):
                    listener(envelope)
