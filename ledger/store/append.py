"""A request to append events, validated as far as possible before any lock is taken."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sqlalchemy import Connection

from ledger.database.id_lists import MAX_ID_LENGTH, is_id
from ledger.format.envelope import Draft
from ledger.format.events import EVENT_TYPES, Event
from ledger.format.parts import SALT_BYTES, Part
from onrecord.errors import Code, LedgerError

# PostgreSQL returns a value as hex, in a message of at most 1 GiB.
MAX_PART_BYTES = 500_000_000


class AppendRequest:
    def __init__(
        self,
        events: Sequence[Event],
        actor: str,
        parts: Iterable[Part],
        unchanged: Mapping[str, int],
        also: Callable[[Connection], None] | None,
    ) -> None:
        self.drafts = [Draft.of(event) for event in events]
        self.actor = actor
        self.parts = {part.ref.key: part for part in parts}
        self.unchanged = unchanged
        self.also = also
        self._check_events()
        self._check_parts()

    def _check_events(self) -> None:
        for event, refs in self.drafts:
            name = type(event).__name__
            if EVENT_TYPES.get(name) is not type(event):
                detail = f"{name} is no event type. Register it with `@event_type`."
                raise LedgerError(Code.BAD_EVENT, detail)
            # PostgreSQL could store the envelope, but no projection could ever take its text.
            if any(isinstance(value, str) and "\0" in value for value in vars(event).values()):
                raise LedgerError(Code.BAD_EVENT, f"Cannot store {name}: it holds a NUL character.")
            for text in {self.actor, event.subject, event.stream, *(ref.owner for ref in refs)}:
                if not is_id(text):
                    raise LedgerError(
                        Code.BAD_EVENT,
                        f"Cannot store {name}: the id {text[:40]!r} must be 1 to "
                        f"{MAX_ID_LENGTH} printable characters.",
                    )

    def _check_parts(self) -> None:
        named = {ref.key for draft in self.drafts for ref in draft.parts}
        for key, part in self.parts.items():
            if key not in named:
                raise LedgerError(Code.UNUSED_PART, f"No event refers to a part of {part.owner!r}.")
            if len(part.salt) != SALT_BYTES or len(part.content) > MAX_PART_BYTES:
                raise LedgerError(
                    Code.BAD_PART,
                    f"A part of {part.owner!r} needs a salt of {SALT_BYTES} bytes and at most "
                    f"{MAX_PART_BYTES:,} bytes of content.",
                )
