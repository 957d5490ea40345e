"""Says where a document came from, why it starts and ends where it does, and why it is its kind."""

from collections.abc import Iterator

from app.audit.explain.explanation import CallView, IntakeView
from app.audit.explain.summaries import summarise_event
from app.intake.boundaries import Boundaries, Boundary
from app.reading.pages import page_ranges
from app.state.intake import Origin, examples_used, left_out_of
from app.state.record import DocumentRecord
from projections.folds.intake import Intake


def view_intake(record: DocumentRecord, calls: tuple[CallView, ...]) -> IntakeView | None:
    """None for a document that came by itself, with a named extractor."""
    document, contents, intake = record.document, record.contents, record.document.intake
    if intake == Intake():
        return None
    origin = contents.get(intake.found.event.origin, Origin) if intake.found else None
    split = intake.splits[-1].event if intake.splits else None
    own = contents.get(split.boundaries, Boundaries) if split else None
    boundaries = own.boundaries if own else origin.boundaries if origin and not split else ()
    left_out = left_out_of(document, contents)
    summary = [
        *_describe_origin(intake, origin),
        *_describe_children(record),
        *(_describe_boundary(x) for x in boundaries if x.is_start or x.is_doubtful),
        *(
            f"{' / '.join(each.path) or 'Part of it'} was left out: {each.detail}"
            for each in left_out
        ),
        *_describe_kind(record),
    ]
    return IntakeView(
        summary=tuple(summary),
        path=origin.path if origin else (),
        split_decided_by=split.decided_by if split else None,
        boundaries=boundaries,
        left_out=tuple(left_out),
        kind=intake.kind,
        kind_decided_by=intake.kinds[-1].event.decided_by if intake.kinds else None,
        classification_id=intake.classification.id if intake.classification else None,
        calls=calls,
        examples=tuple(dict.fromkeys(x.document_id for x in examples_used(document, contents))),
    )


def _describe_origin(intake: Intake, origin: Origin | None) -> Iterator[str]:
    if intake.found is None:
        return
    found = intake.found.event
    if found.pages:
        pages = page_ranges(range(found.pages[0], found.pages[1] + 1))
        by = (
            ""
            if origin is None
            else f", as {'rules' if origin.boundaries else 'a person'} split it"
        )
        yield f"It is {pages} of {found.parent_id}{by}."
    else:
        name = f" as {' / '.join(origin.path)}" if origin else ""
        yield f"It came in {found.parent_id}{name}."


def _describe_children(record: DocumentRecord) -> Iterator[str]:
    intake = record.document.intake
    if intake.members:
        yield f"Unpacking it gave: {', '.join(intake.children) or 'no document'}."
        if not intake.members[-1].event.is_last:
            yield "Its unpacking has not finished, so it may hold more."
    if intake.splits:
        split = summarise_event(record, intake.splits[-1])
        is_rule = intake.splits[-1].event.decided_by == "rule"
        who = "Rules" if is_rule else split.actor.name or split.actor.id
        runs = (f"{page_ranges(range(x.first, x.last + 1))} ({x.document_id})" for x in intake.runs)
        what = f"split it into {', '.join(runs)}" if intake.runs else "kept it as one document"
        yield f"{who} {what}" + (f": “{split.reason}”." if split.reason else ".")


def _describe_boundary(boundary: Boundary) -> str:
    verdict = "starts a document" if boundary.is_start else "goes on from the page before"
    rules = "; ".join(f"{rule.detail} ({rule.points:+g})" for rule in boundary.rules)
    return f"Page {boundary.page} {'perhaps ' if boundary.is_doubtful else ''}{verdict}: {rules}."


def _describe_kind(record: DocumentRecord) -> Iterator[str]:
    document = record.document
    if document.intake.kinds:
        fact = document.intake.kinds[-1]
        decided, kind = summarise_event(record, fact), fact.event.extractor or "not a known one"
        if fact.event.decided_by == "person":
            who = decided.actor.name or decided.actor.id
            yield f"Its kind is {kind}, because {who} said so: “{decided.reason or 'erased'}”."
        else:
            yield f"Its kind is {kind}. {decided.reason or ''}".strip()
    if document.kind_status == "pending":
        yield "The model has yet to say what kind it is."
    elif document.kind_status:
        yield "It waits for a person to say what kind it is."
