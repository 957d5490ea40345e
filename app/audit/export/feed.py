"""The change feed: what a copy of an export must do to stay equal to a fresh one.

The unit is a document. A change replaces all of its lines, so it can be applied twice, and each has
a position of its own, so a reader can stop after any. Positions are committed in order, and the
feed reads them from the ledger itself, so nothing can appear behind a cursor.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

from sqlalchemy import select

from app.audit.export.lines import Deletion, ExportedConclusion, lines_of
from app.state.search import BATCH, Filter, arrival_range, documents_among, select_matches
from app.state.views import view_facts
from ledger.format import events as e
from ledger.format.contents import Contents
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections import tables
from projections.folds.conclusion import Cause
from projections.folds.document import Document, fold_document
from projections.runner import catch_up

START = -1
# A page ends after this many events even if it is empty, which bounds the time of a request.
MAX_PAGE_EVENTS = 5000
BATCH_EVENTS = 250

DocumentCause = Literal[
    "withdrawn", "reinstated", "erased", "held", "released", "classified", "split", "updated"
]
_CAUSES: dict[type[e.Event], DocumentCause] = {
    e.DocumentWithdrawn: "withdrawn",
    e.DocumentReinstated: "reinstated",
    e.DocumentErased: "erased",
    e.HoldPlaced: "held",
    e.HoldReleased: "released",
    e.KindDecided: "classified",
    e.PagesSplit: "split",
}


class Change(Value):
    position: int
    """Give it as `after` to go on from here."""
    time: str
    document_id: str
    cause: Cause | DocumentCause
    conclusions: tuple[ExportedConclusion, ...]
    """They replace all that you hold of the document. If there is none, delete what you hold."""


class ChangePage(Value):
    items: tuple[Change, ...]
    position: int
    """How far the ledger has been read. Give it as `after` for the next page."""
    has_more: bool
    """False once the page reaches the end of the ledger. A page before that may be empty."""


class _Step(NamedTuple):
    """A document at two positions, and at present."""

    before: Document | None
    after: Document
    present: Document


def read_changes(ledger: Ledger, wanted: Filter, after: int, limit: int) -> ChangePage:
    head = ledger.size() - 1
    _require_reached(after, head)
    end, position = min(head, after + MAX_PAGE_EVENTS), after
    changes: list[Change] = []
    while position < end and len(changes) < limit:
        through = min(end, position + BATCH_EVENTS)
        steps = list(_steps_between(ledger, position, through))
        for step, lines in _new_lines(ledger, steps, wanted, limit - len(changes)):
            changes.append(_change(step.after, lines))
        position = through if len(changes) < limit else changes[-1].position
    return ChangePage(items=tuple(changes), position=position, has_more=position < head)


def changed_lines(
    ledger: Ledger, wanted: Filter, after: int, position: int
) -> Iterator[ExportedConclusion | Deletion]:
    """The lines, as of `position`, of each document that has had an event after `after`."""
    _require_reached(after, position)
    catch_up(ledger)
    row = tables.documents.c
    documents = documents_among(ledger, select(row.document_id).where(row.changed > after))
    steps = (
        _Step(_as_of(document, after), then, document)
        for document in documents
        if (then := _as_of(document, position)) and then.envelopes[-1].position > after
    )
    return _lines_or_deletions(ledger, steps, wanted)


def _lines_or_deletions(
    ledger: Ledger, steps: Iterator[_Step], wanted: Filter
) -> Iterator[ExportedConclusion | Deletion]:
    while batch := list(islice(steps, BATCH)):
        for step, lines in _new_lines(ledger, batch, wanted, BATCH):
            yield from lines
            if not lines:
                yield Deletion(document_id=step.after.id, state=step.after.state)


def _require_reached(after: int, position: int) -> None:
    if after > position:
        raise RefusalError(
            Code.INVALID_POSITION,
            f"The cursor {after} is past position {position}. If it comes from another ledger, "
            "or from before a backup was restored, start again from a full export.",
        )


def _as_of(document: Document, position: int) -> Document | None:
    count = bisect_right(document.envelopes, position, key=lambda each: each.position)
    is_all = count == len(document.envelopes)
    return document if is_all else fold_document(document.envelopes[:count])


def _steps_between(ledger: Ledger, after: int, through: int) -> Iterator[_Step]:
    """A step for each event that changes a document's lines, in order."""
    envelopes = ledger.read(after, through - after)
    ids = {each.subject for each in envelopes if each.subject.startswith("doc_")}
    documents = {id_: fold_document(own) for id_, own in ledger.about_many(ids).items()}
    latest = {id_: _as_of(document, after) for id_, document in documents.items() if document}
    for envelope in envelopes:
        present = documents.get(envelope.subject)
        if present and (then := _as_of(present, envelope.position)):
            before, latest[present.id] = latest[present.id], then
            if _fingerprint(before) != _fingerprint(then):
                yield _Step(before, then, present)


def _fingerprint(document: Document | None) -> object:
    """What a document's lines depend on, apart from its parts, which never change."""
    if not (document and document.conclusions):
        return None
    revisions = [each.current.position for each in document.conclusions]
    return revisions, view_facts(document, Contents(lambda _: {}), None)


def _new_lines(
    ledger: Ledger, steps: Sequence[_Step], wanted: Filter, limit: int
) -> Iterator[tuple[_Step, list[ExportedConclusion]]]:
    """Each step's lines, leaving out the steps that have none and take none away."""
    arrivals = arrival_range(ledger, wanted, range(ledger.size()))
    steps = [step for step in steps if step.present.received.position in arrivals]
    visible = [step for step in steps if not _is_hidden(step.present, wanted)]
    states = (each for step in visible for each in (step.before, step.after) if each)
    matches = select_matches(ledger, (each for each in states if each.conclusions), wanted)
    matching = set(map(id, matches))

    def had_lines(step: _Step) -> bool:
        if step.before is None or not step.before.conclusions:
            return False
        if step.present.state == "erased" or _is_hidden(step.present, wanted):
            # Its content cannot be consulted, so every reader who may hold it is told.
            return replace(wanted, status=None).admits(step.before)
        return id(step.before) in matching

    steps = [step for step in steps if id(step.after) in matching or had_lines(step)][:limit]
    lines = lines_of(ledger, (step.after for step in steps if id(step.after) in matching), wanted)
    return ((step, next(lines) if id(step.after) in matching else []) for step in steps)


def _is_hidden(present: Document, wanted: Filter) -> bool:
    """Whether even the document's past is kept from this reader."""
    if present.state == "withdrawn":
        return not wanted.with_withdrawn
    return present.state == "erased" and wanted.state not in ("erased", "any")


def _change(document: Document, lines: list[ExportedConclusion]) -> Change:
    last = document.envelopes[-1]
    revised = [x.current.cause for x in document.conclusions if x.current.position == last.position]
    return Change(
        position=last.position,
        time=last.time,
        document_id=document.id,
        cause=revised[0] if revised else _CAUSES.get(type(last.event), "updated"),
        conclusions=tuple(lines),
    )
