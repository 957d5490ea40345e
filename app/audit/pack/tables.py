"""Derives a pack's CSV files from its events. Making and verifying a pack both run this.

docs/format.md defines each table byte for byte, and onrecord/verifier.py derives them from that.
"""

import contextlib
import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pydantic import JsonValue

from app.audit.export.delimited import csv_cell
from app.audit.pack.period import Period
from app.audit.pack.sample import draw_at_random, draw_by_amount
from app.audit.pack.schedule import Schedule, Total
from ledger.format.envelope import Envelope
from ledger.format.value import Value
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document

COLUMNS = {
    "population.csv": "document_id position received actor parent_id extractor version outcome",
    "counts.csv": "extractor outcome count",
    "exceptions.csv": "position time type document_id actor detail in_period",
    "sample.csv": "number document_id",
    "schedule.csv": "document_id extractor outcome field status value currency decided_by",
    "totals.csv": "extractor field currency documents total needs_review",
}
# An exception's detail is whichever of these its data has.
DETAILS = ("extractor", "name", "version", "fields", "code", "num_left_out", "principal_id", "role")

RowWriter = Callable[[Iterable[JsonValue]], object]


class Count(Value):
    extractor: str
    """Empty for a file that only holds others, or whose kind is not known."""
    outcome: str
    count: int


class Summary(Value):
    documents: int
    counts: tuple[Count, ...]
    exceptions: dict[str, int]
    """How many events of each type that is not routine."""
    totals: tuple[Total, ...] | None
    """None if the schedule was left out."""
    sample: tuple[str, ...]


def write_tables(folder: Path, period: Period, schedule: Schedule | None) -> Summary:
    terms, exceptions = period.terms, Counter[str]()
    num_documents, counts, frame = _write_population(folder, period, schedule)
    with _table(folder, "exceptions.csv") as write:
        for envelope, in_period in period.exceptions():
            document_id = getattr(envelope.event, "document_id", None)
            what = envelope.type, document_id, envelope.actor, describe_exception(envelope)
            write([envelope.position, envelope.time, *what, in_period])
            exceptions[envelope.type] += 1
    if terms.by_amount is None:
        sample = draw_at_random(terms.seed, terms.sample, frame)
    else:
        sample = draw_by_amount(terms.seed, terms.sample, schedule.units if schedule else {})
    totals = tuple(schedule.totals()) if schedule else None
    _write_all(folder, "counts.csv", (vars(each).values() for each in counts))
    _write_all(folder, "sample.csv", enumerate(sample, 1))
    if totals is not None:
        _write_all(folder, "totals.csv", (vars(each).values() for each in totals))
    return Summary(
        documents=num_documents,
        counts=counts,
        exceptions=dict(sorted(exceptions.items())),
        totals=totals,
        sample=tuple(sample),
    )


def _write_population(
    folder: Path, period: Period, schedule: Schedule | None
) -> tuple[int, tuple[Count, ...], list[str]]:
    """Returns the number of documents, the counts, and the ids that a sample is drawn from."""
    num_documents, counts, frame = 0, Counter[tuple[str, str]](), []
    with contextlib.ExitStack() as stack:
        write = stack.enter_context(_table(folder, "population.csv"))
        write_value = stack.enter_context(_table(folder, "schedule.csv")) if schedule else None
        for document in period.documents():
            num_documents += 1
            received, intake = document.received, document.intake
            # Withdrawn and erased documents can be drawn, or an operator could steer the draw.
            if not intake.children:
                frame.append(document.id)
            arrival = document.id, received.position, received.time, received.actor
            for conclusion, outcome in outcomes_of(document):
                request = conclusion.current.extraction.request if conclusion else None
                name = request.extractor if request else ""
                version = request.extractor_version if request else None
                write([*arrival, intake.parent_id, name, version, outcome])
                counts[name, outcome] += 1
                if schedule and write_value and conclusion and outcome != "erased":
                    for entry in schedule.add(conclusion, is_counted=outcome != "withdrawn"):
                        write_value([document.id, name, outcome, *entry])
    found = (Count(extractor=x, outcome=y, count=n) for (x, y), n in sorted(counts.items()))
    return num_documents, tuple(found), frame


def conclusions_of(document: Document) -> list[Conclusion]:
    return sorted(document.conclusions, key=lambda conclusion: conclusion.extractor)


def outcomes_of(document: Document) -> list[tuple[Conclusion | None, str]]:
    state = None if document.state == "active" else document.state
    if conclusions := conclusions_of(document):
        return [(each, state or each.current.status) for each in conclusions]
    return [(None, state or ("unpacked" if document.intake.is_parent else "unclassified"))]


def describe_exception(envelope: Envelope) -> str:
    data = vars(envelope.event)
    # A `name` that is a part is content, such as a person's.
    shown = {key: data[key] for key in DETAILS if isinstance(data.get(key), str | int | tuple)}
    return "; ".join(
        f"{key}={','.join(value) if isinstance(value, tuple) else value}"
        for key, value in shown.items()
    )


@contextlib.contextmanager
def _table(folder: Path, name: str) -> Iterator[RowWriter]:
    # Spreadsheets take a file for UTF-8 only by its byte order mark.
    with (folder / name).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS[name].split())
        yield lambda row: writer.writerow(map(csv_cell, row))


def _write_all(folder: Path, name: str, rows: Iterable[Iterable[JsonValue]]) -> None:
    with _table(folder, name) as write:
        for row in rows:
            write(row)
