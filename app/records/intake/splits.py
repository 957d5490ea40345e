"""A person's correction of where a file splits."""

from collections.abc import Sequence

from app.intake.boundaries import page_runs
from app.reading.result import Reading
from app.records.append import note, retrying
from app.records.documents.submission import Submission
from app.records.intake.batch import Batch
from app.records.intake.kinds import options_of
from app.state.intake import Origin, descendants
from app.state.record import load_document, require_active
from ledger.format.contents import Contents, DocumentLabel
from ledger.format.events import DocumentWithdrawn, PageRun, PagesSplit, Periods
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document

REPLACED = "A person split its file at other pages."


@retrying
def set_split(
    ledger: Ledger,
    document_id: str,
    starts: Sequence[int],
    reason: str,
    *,
    actor: str,
    password: str | None = None,
) -> None:
    """`starts` are the pages that start a document. With none, the file is one document.

    A part with the same pages as before is kept, reviews and all. The others are withdrawn.
    """
    document, contents = load_document(ledger, document_id), Contents(ledger.parts)
    require_active(document)
    received, intake = document.received.event, document.intake
    reading = contents.require(document.reading, Reading)
    wanted = _runs_from(document, reading, starts)
    label = contents.require(received.label, DocumentLabel)
    whole = Submission(contents.require_part(received.file).content, label, reading)
    origin = contents.get(intake.found.event.origin, Origin) if intake.found else None

    # A file that rules split was never offered to the model, but its parts were.
    offered = load_document(ledger, intake.runs[0].document_id) if intake.runs else document
    periods = Periods(keep_days=received.retention_days, erase_after_days=received.erase_after_days)
    batch = Batch(options_of(offered), periods, password)
    kept = [run for run in intake.runs if (run.first, run.last) in wanted]
    new = [pages for pages in wanted if all(pages != (run.first, run.last) for run in kept)]
    added = batch.add_runs(document_id, origin.path if origin else (), whole, new)
    unchanged = document.expected_version
    for run in intake.runs:
        if run not in kept:
            unchanged |= _withdraw(ledger, batch, run)
    batch.parts.append(why := note(document_id, reason))
    runs = tuple(sorted([*kept, *added], key=lambda run: run.first))
    split = PagesSplit(document_id=document_id, runs=runs, decided_by="person", reason=why.ref)
    batch.events.append(split)
    if not (runs or intake.classification or document.extractions):
        batch.request_kind(document_id)
    ledger.append(batch.events, actor=actor, parts=batch.parts, unchanged=unchanged)


def _runs_from(
    document: Document, reading: Reading, starts: Sequence[int]
) -> list[tuple[int, int]]:
    num_pages = len(reading.page_starts)
    if not reading.has_page_images:
        detail = f"{document.id} is no PDF or scan, so it has no pages to split."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if outside := [page for page in starts if not 1 <= page <= num_pages]:
        detail = f"{document.id} has no page {outside[0]}, only 1 to {num_pages}."
        if parent_id := document.intake.parent_id:
            detail += f" To move where it starts or ends, split {parent_id}."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    later = sorted(set(starts) - {1})
    return page_runs(later, num_pages) if later else []


def _withdraw(ledger: Ledger, batch: Batch, run: PageRun) -> dict[str, int]:
    """Returns the versions of the documents that it read."""
    part, unchanged = load_document(ledger, run.document_id), dict[str, int]()
    for each in (part, *descendants(ledger, part)):
        unchanged |= each.expected_version
        if each.state == "active":
            batch.parts.append(why := note(each.id, REPLACED))
            batch.events.append(DocumentWithdrawn(document_id=each.id, reason=why.ref))
    return unchanged
