"""Measures an extractor's accuracy, through the same code as real ingestion."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from rich.console import Group, RenderableType
from typer import Argument, Exit, Option

from app.cli import options as o
from app.cli.commands.extract import Item, run_all
from app.cli.files import write_file
from app.cli.labels import Sample, read_labels
from app.cli.render.output import (
    count,
    out,
    print_error,
    print_json,
    print_note,
    progress,
    table,
    text,
)
from app.cli.render.plot import plot_acceptance
from app.extraction.evaluate import scoring
from app.extraction.spec.extractor import Extractor
from app.extraction.values.locales import check_locale
from app.queue.protocol import Job
from app.records.catalog import extractors
from app.records.documents import review
from app.records.documents.ingest import ExtractionOptions, ingest
from app.settings import load_settings
from app.state.record import load_document
from app.state.views import view_outcome
from app.wiring import Service
from ledger.format.contents import Contents
from onrecord.errors import Code, RefusalError


def evaluate(
    file: Annotated[Path, Argument(help='Lines of {"id", "text", "gold": {FIELD: VALUE}}.')],
    extractor: Annotated[str, Option(metavar="NAME_OR_FILE")],
    locale: o.Locale = None,
    precedents: Annotated[Path | None, Option(help="Labelled lines to load as verified.")] = None,
    error_rate: Annotated[
        float, Option(min=0, max=1, help="Find the threshold that meets this error rate.")
    ] = 0.05,
    plot: o.Plot = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure accuracy on labelled documents, in a scratch ledger."""
    definition = _definition(extractor)
    locale = check_locale(locale) if locale else definition.locale
    documents = read_labels(file, definition.field_names)
    examples = _precedents(precedents, definition, documents) if precedents else []

    with tempfile.TemporaryDirectory(prefix="onrecord-eval-") as home:
        scratch = load_settings().model_copy(update={"home": Path(home), "database_url": None})
        with o.open_for_writing(scratch) as (service, actor):
            options = ExtractionOptions(
                extractors.register(service.ledger, definition, actor=actor).id, locale
            )
            _load(service, examples, options, actor)
            items = _extract(service, documents, options, actor, as_json)

    summary = scoring.summarise(
        definition,
        items,
        locale=locale,
        precedents=[example.gold for example in examples],
        wanted_error_rate=error_rate,
    )
    if as_json:
        print_json({"summary": summary.model_dump(mode="json")})
    else:
        out.print(Group(*_show(summary)))
    if plot:
        write_file(plot, plot_acceptance(summary).encode())
    if not all(fields for _, _, fields in items):
        raise Exit(1)


def _definition(name_or_file: str) -> Extractor:
    if o.is_file_name(name_or_file):
        return o.read_extractor(Path(name_or_file))
    with o.open_for_reading() as service:
        available = extractors.list_available(service.ledger)
    named = [
        each for each in available if name_or_file in (each.name, f"{each.name}@{each.version}")
    ]
    if not named:
        raise extractors.unknown_extractor_error(name_or_file, (each.name for each in available))
    return max(named, key=lambda x: (not x.retired, not x.candidate, x.version)).definition


def _precedents(path: Path, extractor: Extractor, documents: list[Sample]) -> list[Sample]:
    if not extractor.precedents:
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{extractor.name} shows no precedents. Add `precedents: 1` to it.",
        )
    # A document that was its own precedent would be handed its answers.
    tested = {document.text for document in documents}
    examples = read_labels(path, extractor.field_names)
    kept = [example for example in examples if example.text not in tested]
    if left_out := len(examples) - len(kept):
        print_note(
            f"Left out {count(left_out, 'precedent')} with the same text as a tested document."
        )
    return kept


def _load(service: Service, examples: list[Sample], options: ExtractionOptions, actor: str) -> None:
    with progress("Loading precedents", len(examples)) as tick:
        for example in examples:
            job = ingest(service.ledger, example.submit(), options, actor=actor)
            review.label(service.ledger, job, example.gold, actor=actor)
            tick()


def _extract(
    service: Service, documents: list[Sample], options: ExtractionOptions, actor: str, as_json: bool
) -> list[scoring.LabelledResult]:
    """A document that is refused or fails has no fields, and so counts as wrong."""
    ledger = service.ledger
    items: list[scoring.LabelledResult] = []

    def request(document: Sample) -> Job:
        return ingest(
            ledger, document.submit(), options, actor=actor, worker=service.prepare_worker()
        )

    def collect(item: Item, outcome: Job | RefusalError) -> None:
        labelled = documents[len(items)]
        if isinstance(outcome, RefusalError):
            print_error(outcome, as_json, **item.about, fields={})
            items.append((labelled.id, labelled.gold, {}))
            return
        document = load_document(ledger, outcome.document_id)
        view = view_outcome(document, outcome.extraction_id, Contents(ledger.parts))
        items.append((labelled.id, labelled.gold, view.fields))
        if as_json:
            print_json(
                view.model_dump(mode="json", include={"status", "reasons", "fields"}), **item.about
            )
        elif view.status == "failed":
            print_note(f"{labelled.id} failed: {view.reasons[0].detail}")

    run_all(service, [Item({"id": each.id}, partial(request, each)) for each in documents], collect)
    return items


def _show(summary: scoring.Summary) -> Iterator[RenderableType]:
    scores = {**summary.fields, "all fields": summary.overall}
    split = {"seen in precedents": summary.seen, "unseen": summary.unseen}
    scores |= {name: score for name, score in split.items() if score}
    rows = (
        (
            name,
            s.count,
            *(f"{share:.1%}" for share in (s.accuracy, s.precision, s.recall)),
            f"{s.f1:.3f}",
        )
        for name, s in scores.items()
    )
    yield table(
        rows, count(summary.documents, "document"), "labels", "right", "precision", "recall", "F1"
    )
    yield text(f"\nAt {_acceptance(summary.accepted)}")
    wanted = f"at most {summary.wanted_error_rate:.1%} wrong"
    if summary.recommended:
        yield text(f"For {wanted}, set {_acceptance(summary.recommended)}")
    else:
        yield text(f"No threshold gives {wanted}.")
    if summary.worst:
        yield text("\nThe most confident mistakes", "bold")
        mistakes = (
            (
                each.id,
                each.field,
                *(json.dumps(value, ensure_ascii=False)[:200] for value in (each.got, each.gold)),
                "" if each.confidence is None else f"{each.confidence:.0%}",
            )
            for each in summary.worst
        )
        yield table(mistakes, "id", "field", "extracted", "label", "confidence")


def _acceptance(point: scoring.Acceptance) -> str:
    return (
        f"review_below {point.threshold:g}: {point.share_accepted:.1%} of fields are accepted, "
        f"and {point.error_rate:.1%} of those are wrong."
    )
