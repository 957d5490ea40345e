"""Short ways to put facts into a ledger, and to alter them behind its back."""

import json
from unittest.mock import patch

from sqlalchemy import select, text

from ledger.database import tables
from ledger.database.connections import is_sqlite, read_transaction, write_transaction
from ledger.format.canonical import canonical_json
from ledger.format.envelope import NO_PREVIOUS
from ledger.format.events import (
    EVENT_TYPES,
    DocumentErased,
    DocumentEvent,
    DocumentReceived,
    ExtractionFailed,
    ModelAnswered,
    PrincipalRevoked,
    event_type,
)
from ledger.format.parts import Part
from onrecord.proofs.merkle import leaf_hash

ACTOR = "clerk"


def received(document, content=b"Total 9.00"):
    file, label = Part.new(document, content), Part.new(document, b"receipt.txt")
    return DocumentReceived(document_id=document, file=file.ref, label=label.ref), [file, label]


def receive(ledger, document, content=b"Total 9.00", **options):
    event, parts = received(document, content)
    return ledger.append([event], actor=ACTOR, parts=parts, **options)[0]


def answer(ledger, document, extraction, shared=(), parts=()):
    recipe, output = Part.new(document, b"recipe"), Part.new(document, b"answer")
    event = ModelAnswered(
        document_id=document,
        extraction_id=extraction,
        call=0,
        num_calls=1,
        attempt="a",
        engine_id="e",
        guarantee="portable",
        prompt=tuple(shared),
        recipe=recipe.ref,
        answer=output.ref,
        error=None,
    )
    return ledger.append([event], actor=ACTOR, parts=[recipe, output, *parts])[0]


def fail(ledger, document, extraction):
    detail = Part.new(document, b"it broke")
    event = ExtractionFailed(
        document_id=document, extraction_id=extraction, attempt=None, code="x", detail=detail.ref
    )
    return ledger.append([event], actor=ACTOR, parts=[detail])[0]


def erase(ledger, document):
    reason = Part.new(ACTOR, b"on request")
    event = DocumentErased(document_id=document, reason=reason.ref)
    return ledger.append([event], actor=ACTOR, parts=[reason])[0]


def pad(ledger, count):
    events = [PrincipalRevoked(principal_id=f"p{number}") for number in range(count)]
    return ledger.append(events, actor=ACTOR)


def append_unknown_event(ledger, document):
    """Appends as a newer onrecord would, with an event type that this one lacks."""
    with patch.dict(EVENT_TYPES):

        @event_type
        class DocumentShredded(DocumentEvent):
            pass

        ledger.append([DocumentShredded(document_id=document)], actor=ACTOR)


def run(ledger, statement, **parameters):
    with write_transaction(ledger.database) as connection:
        connection.execute(text(statement) if isinstance(statement, str) else statement, parameters)


def rows(ledger, query):
    with read_transaction(ledger.database) as connection:
        return connection.execute(text(query) if isinstance(query, str) else query).all()


def drop_triggers(ledger):
    if is_sqlite(ledger.database):
        for (name,) in rows(ledger, "SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            run(ledger, f"DROP TRIGGER {name}")
    else:
        run(ledger, "ALTER TABLE events DISABLE TRIGGER USER")
        run(ledger, "ALTER TABLE parts DISABLE TRIGGER USER")


def rewrite(ledger, position, **changes):
    """Change one envelope, then mend its columns, every later link and the head row."""
    events, previous = tables.events, NO_PREVIOUS
    with write_transaction(ledger.database) as connection:
        for row in connection.execute(select(events).order_by(events.c.position)).all():
            data = json.loads(row.envelope) | (changes if row.position == position else {})
            raw = canonical_json(data | {"previous": previous})
            columns = {name: data[name] for name in ("time", "stream_version")}
            update = events.update().where(events.c.position == row.position)
            connection.execute(update.values(envelope=raw, **columns))
            previous = leaf_hash(raw).hex()
        connection.execute(tables.head.update().values(hash=previous))


def cut(ledger, size):
    """Drop the tail, and every trace of it in the database."""
    last = ledger.read(size - 2, 1)[0]
    run(ledger, "DELETE FROM events WHERE position >= :size", size=size)
    run(ledger, "DELETE FROM parts WHERE position >= :size", size=size)
    run(ledger, "DELETE FROM tree WHERE size > :size", size=size)
    head = {"size": size, "hash": leaf_hash(last.raw).hex(), "time": last.time}
    run(ledger, tables.head.update().values(head))


def owned_by(ledger, owner):
    """What the table holds, whether or not an event names it."""
    parts = tables.parts.c
    query = select(parts.owner, parts.salt, parts.content).where(parts.owner == owner)
    return [Part(*row) for row in rows(ledger, query.order_by(parts.position, parts.commitment))]
