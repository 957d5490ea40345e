"""The command that records an answer made elsewhere."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from app.cli import options as o
from app.cli.arrivals import EraseAfterDays, KeepDays
from app.cli.commands.documents.extract import Encoding
from app.cli.files import read_file
from app.cli.render.conclusions import show_conclusion
from app.cli.render.output import emit
from app.reading.decoding import decode
from app.records.documents import reported
from app.records.documents.ingest import ExtractionOptions
from app.records.documents.refusals import recording_refusal
from app.records.documents.submission import read_submission
from app.records.retention.schedules import make_periods
from app.state.record import load_document
from app.state.views import view_outcome
from ledger.format.contents import Contents


def record(
    document: Annotated[
        str, Argument(metavar="FILE_OR_DOCUMENT_ID", help="What the model was asked about.")
    ],
    model: Annotated[str, Option(help="The name of the model that answered.")],
    prompt: Annotated[Path, Option(help="A file with the prompt, or the messages as JSON.")],
    answer: Annotated[Path, Option(help="A file with the model's raw output.")],
    extractor: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="Names the fields. A file needs one.")
    ] = None,
    parameters: Annotated[str | None, Option(help="The call's, as a JSON object.")] = None,
    candidate: Annotated[bool, Option("--candidate", help="Not current until promoted.")] = False,
    locale: o.Locale = None,
    reference: Annotated[str | None, Option(help="Your own id, to find the document by.")] = None,
    metadata: Annotated[str | None, Option(help="A JSON object to keep with it.")] = None,
    password: o.Password = None,
    encoding: Encoding = None,
    keep_days: KeepDays = None,
    erase_after_days: EraseAfterDays = None,
    as_json: o.AsJson = False,
) -> None:
    """Record an answer that you got elsewhere, and look for its values in the document."""
    path = Path(document)
    is_stored = document.startswith("doc_") and not (o.is_file_name(document) or path.exists())
    if is_stored and (reference or metadata or keep_days or erase_after_days is not None):
        raise BadParameter("a stored document keeps what it was sent with.")
    if not is_stored and (candidate or not extractor):
        raise BadParameter("a file needs --extractor, and its first answer is no --candidate.")
    report = reported.make_report(model, _read_text(prompt), _read_text(answer), parameters)
    with o.open_for_writing() as (service, actor):
        ledger = service.ledger
        version = extractor and o.resolve_extractor(service, extractor, actor, candidate)
        options = ExtractionOptions(version, locale, candidate=candidate)
        if is_stored:
            job = reported.report_on_document(ledger, document, report, options, actor=actor)
        else:
            with recording_refusal(ledger, actor):
                submission = read_submission(
                    read_file(path),
                    file_name=path.name,
                    reference=reference,
                    metadata=metadata,
                    password=password,
                    charset=encoding,
                )
            periods = make_periods(keep_days, erase_after_days, service.settings.min_retention_days)
            job = reported.report_with_file(
                ledger, submission, report, options, actor=actor, periods=periods
            )
        stored = load_document(ledger, job.document_id)
        view = view_outcome(stored, job.extraction_id, Contents(ledger.parts))
    emit(view, as_json, partial(show_conclusion, title=None if is_stored else document))
    if view.status == "failed":
        raise Exit(1)


def _read_text(path: Path) -> str:
    """Keeps UTF-8 as it is, line ends included. A shell may have written another encoding."""
    data = read_file(path, limit=4 * reported.MAX_TEXT_LENGTH)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return decode(data).text
