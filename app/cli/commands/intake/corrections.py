"""Commands with which a person says what kind a document is, and where a file splits."""

from functools import partial
from typing import Annotated

from typer import Argument, BadParameter, Option

from app.cli import options as o
from app.cli.arrivals import items_in
from app.cli.batch import Item
from app.cli.outcomes import print_outcomes
from app.cli.render.output import emit
from app.queue.protocol import Job
from app.records.intake.kinds import set_kind
from app.records.intake.splits import set_split
from app.state.record import load_document


def classify(
    document_id: o.DocumentId,
    reason: o.Reason,
    kind: Annotated[str | None, Argument(metavar="[EXTRACTOR]", help="A name or a file.")] = None,
    none: Annotated[bool, Option("--none", help="It is of no kind to extract.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Say what kind a document is, and extract it as that."""
    if bool(kind) == none:
        raise BadParameter("give an extractor, or --none.")
    with o.open_for_writing() as (service, actor):
        record = partial(set_kind, service.ledger, document_id, reason=reason, actor=actor)
        if kind is None:
            record(None)
            emit({"document_id": document_id, "extractor": None}, as_json, "It has no kind.")
            return
        load_document(service.ledger, document_id)  # A wrong id fails before the model loads.
        version = o.resolve_extractor(service, kind, actor)

        def request() -> Job | None:
            return record(version, worker=service.prepare_worker())

        print_outcomes(service, [Item({"document_id": document_id}, request)], as_json)


def split(
    document_id: o.DocumentId,
    reason: o.Reason,
    at: Annotated[
        list[int] | None, Option(metavar="PAGE", help="Starts a document. May be repeated.")
    ] = None,
    whole: Annotated[bool, Option("--whole", help="It is one document.")] = False,
    password: o.Password = None,
    as_json: o.AsJson = False,
) -> None:
    """Say at which pages of a PDF or a scan its documents start, and extract them."""
    if bool(at) == whole:
        raise BadParameter("give the pages with --at, or --whole.")
    with o.open_for_writing() as (service, actor):
        set_split(service.ledger, document_id, at or [], reason, actor=actor, password=password)
        print_outcomes(service, list(items_in(service, document_id, {})), as_json)
