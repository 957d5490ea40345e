"""Commands for the record of reads."""

from itertools import islice
from typing import Annotated

from typer import Option, Typer

from app.audit.search.reads import ReadView, find_reads
from app.cli import options as o
from app.cli.render.output import count, emit, format_time, print_note
from app.records.reads import seal
from ledger.store.reads import EVERYTHING

reads = Typer(help="Who was given which documents' content.", no_args_is_help=True)


@reads.command("list")
def list_reads(
    document: Annotated[str | None, Option(help="A document's id.")] = None,
    actor: Annotated[str | None, Option(help="The id of a key, a person or a user.")] = None,
    action: Annotated[str | None, Option(help="Such as get_file, or bundle.")] = None,
    since: Annotated[str | None, Option(help="From this day or time.")] = None,
    until: Annotated[str | None, Option(help="Up to this day or time.")] = None,
    limit: Annotated[int, Option(min=1, max=10**7, help="The most to list.")] = 100,
    as_json: o.AsJson = False,
) -> None:
    """List reads, newest first."""
    with o.open_for_reading() as service:
        matching = find_reads(
            service.ledger,
            document_id=document,
            actor_id=actor,
            action=action,
            since=since,
            until=until,
        )
        found, has_more = list(islice(matching, limit)), next(matching, None) is not None
    for read in found:
        emit(read, as_json, _describe(read))
    if has_more:
        print_note("There are more. Raise --limit, or narrow the search.")


@reads.command("seal")
def seal_reads(as_json: o.AsJson = False) -> None:
    """Commit the ledger to every read so far. A running server does this each minute."""
    with o.open_for_writing() as (service, actor):
        sealed = seal(service.ledger, actor=actor)
    emit({"sealed": sealed}, as_json, f"{count(sealed, 'read')} sealed.")


def _describe(read: ReadView) -> str:
    """One line, since a table would fold the ids."""
    who = read.actor_name or read.actor_id
    return f"{format_time(read.time)}  {_documents(read):28}  {who}: {read.action} ({read.via})"


def _documents(read: ReadView) -> str:
    if len(read.documents) != 1:
        return count(len(read.documents), "document")
    return "everything" if read.documents[0] == EVERYTHING else read.documents[0]
