"""Commands that read, extract, re-extract and re-parse documents."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from app.audit.explain.explanation import ReadingView
from app.audit.explain.report import escape_controls
from app.cli import options as o
from app.cli.arrivals import Arrivals, EraseAfterDays, KeepDays, resolve_options
from app.cli.batch import Item
from app.cli.files import expand_folders, read_file
from app.cli.filters import with_filters
from app.cli.outcomes import print_outcomes
from app.cli.render.conclusions import show_conclusion
from app.cli.render.output import emit, print_error, print_json, print_note
from app.extraction.values.locales import check_locale
from app.queue.protocol import Job
from app.records.documents import conclude, ingest
from app.records.documents.ingest import ExtractionOptions, Target
from app.records.documents.submission import parse_metadata, read_submission
from app.records.retention.schedules import make_periods
from app.settings import load_settings
from app.state.record import document_id_of, load_document, pick_conclusion
from app.state.search import Filter, search
from app.wiring import Service
from onrecord.errors import RefusalError

Encoding = Annotated[str | None, Option(help="Of text files, where the guess is wrong: cp1250.")]
DocumentIds = Annotated[list[str] | None, Argument(metavar="[DOCUMENT_ID]...", show_default=False)]


def extract(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files or folders.")],
    extractor: Annotated[
        str,
        Option(
            metavar="NAME_OR_FILE",
            help="Such as receipt, a YAML file, or auto to unpack, split and sort.",
        ),
    ],
    locale: o.Locale = None,
    reference: Annotated[str | None, Option(help="Your own id, to find the document by.")] = None,
    metadata: Annotated[str | None, Option(help="A JSON object to keep with it.")] = None,
    password: o.Password = None,
    encoding: Encoding = None,
    keep_days: KeepDays = None,
    erase_after_days: EraseAfterDays = None,
    as_json: o.AsJson = False,
) -> None:
    """Store documents, extract their fields, and print the conclusions."""
    parse_metadata(metadata)
    make_periods(keep_days, erase_after_days)
    locale = locale and check_locale(locale)
    with o.open_for_writing() as (service, actor):
        options = resolve_options(service, extractor, locale, actor)
        arrivals = Arrivals(
            service,
            actor,
            options,
            reference,
            metadata,
            password,
            encoding,
            keep_days,
            erase_after_days,
        )
        items = [item for path in expand_folders(paths) for item in arrivals.items(path)]
        print_outcomes(service, items, as_json)


@with_filters(without=("extractor", "state"))
def reextract(
    criteria: Filter,
    document_ids: DocumentIds = None,
    extractor: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="By default the latest version of its own.")
    ] = None,
    model: Annotated[
        str | None, Option(help="A hub name or folder, in place of ONRECORD_MODEL.")
    ] = None,
    locale: o.Locale = None,
    candidate: Annotated[bool, Option("--candidate", help="Not current until promoted.")] = False,
    everything: Annotated[bool, Option("--all", help="Every document.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Extract stored documents again, as a new fact beside the old."""
    if bool(document_ids) == (everything or criteria != Filter()):
        raise BadParameter("give document ids, or else filters or --all.")
    settings = load_settings()
    locale = locale and check_locale(locale)
    settings = settings.model_copy(update={"model": model or settings.model})
    with o.open_for_writing(settings) as (service, actor):
        ledger = service.ledger
        version = extractor and o.resolve_extractor(service, extractor, actor, candidate)
        options = ExtractionOptions(
            version, locale, model and service.engine.info.model.name, candidate
        )

        def request(target: Target) -> Job:
            load_document(ledger, target.document_id)  # A wrong id fails before the model loads.
            # Pages of one: the worker leases each job as it has room, and refusals are per item.
            return ingest.reextract_page(
                ledger, [target], actor=actor, worker=service.prepare_worker()
            )[0]

        targets = [Target(id_, options) for id_ in document_ids or ()] or ingest.select_targets(
            search(ledger, criteria, ledger.size() - 1), criteria, options
        )
        items = [Item({"document_id": t.document_id}, partial(request, t)) for t in targets]
        print_outcomes(service, items, as_json)


def reparse(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Of documents or extractions.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Every current conclusion.")] = False,
    extractor: o.WhichExtractor = None,
    as_json: o.AsJson = False,
) -> None:
    """Derive fields again from the stored raw output, with no model."""
    if bool(ids) == everything:
        raise BadParameter("give ids or --all.")
    with o.open_for_writing() as (service, actor):
        ledger, refused = service.ledger, False

        def job(id_: str) -> Job:
            if id_.startswith("ext_"):
                return Job(document_id_of(ledger, id_), id_)
            return Job(
                id_, pick_conclusion(load_document(ledger, id_), extractor).current.extraction.id
            )

        for id_ in ids or _current_extractions(service, Filter(extractor=extractor)):
            try:
                done = conclude.reparse(ledger, job(id_), actor=actor)
            except RefusalError as refusal:
                print_error(refusal, as_json, id=id_)
                refused = True
                continue
            title = "changed" if done.changed else "unchanged"
            emit(done, as_json, partial(show_conclusion, title=title))
    if refused:
        raise Exit(1)


def _current_extractions(service: Service, criteria: Filter) -> Iterator[str]:
    for document in search(service.ledger, criteria, service.ledger.size() - 1):
        for conclusion in filter(criteria.matches, document.conclusions):
            if conclusion.current.extraction.is_parsable:
                yield conclusion.current.extraction.id


def text(
    file: Path, password: o.Password = None, encoding: Encoding = None, as_json: o.AsJson = False
) -> None:
    """Print the text that extraction works on. No model runs and nothing is stored."""
    reading = read_submission(
        read_file(file), file_name=str(file), password=password, charset=encoding
    ).reading
    if as_json:
        print_json(reading.model_dump(mode="json", include={"text", *ReadingView.model_fields}))
        return
    shown = escape_controls(reading.text) if sys.stdout.isatty() else reading.text
    sys.stdout.write(shown if shown.endswith("\n") else f"{shown}\n")
    for note in reading.notes:
        print_note(note)
