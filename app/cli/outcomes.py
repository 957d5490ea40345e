"""Runs a command's items, and prints the outcome of each."""

from collections.abc import Sequence

from rich.text import Text
from typer import Exit

from app.cli.batch import Item, run_all
from app.cli.render.conclusions import indented, show_conclusion
from app.cli.render.output import out, print_error, print_json, print_note, status, text
from app.queue.protocol import Job
from app.state.record import load_document
from app.state.views import find_first_copy, view_outcome
from app.wiring import Service
from app.worker.loop import Outcome
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError


def print_outcomes(service: Service, items: Sequence[Item], as_json: bool) -> None:
    if not items:
        print_note("No document matches.")
    if not run_and_print(service, items, as_json):
        raise Exit(1)


def run_and_print(service: Service, items: Sequence[Item], as_json: bool) -> bool:
    """Returns False if any item was refused or failed."""
    failures = []

    def show(item: Item, outcome: Outcome) -> None:
        if isinstance(outcome, RefusalError):
            failures.append(item)
            print_error(outcome, as_json, **item.about)
        elif outcome is None:
            _print_unknown_kind(service.ledger, item, as_json)
        elif _print_conclusion(service.ledger, item, outcome, as_json) == "failed":
            failures.append(item)

    run_all(service, items, show)
    return not failures


def _print_conclusion(ledger: Ledger, item: Item, job: Job, as_json: bool) -> str:
    """Returns its status."""
    document, contents = load_document(ledger, job.document_id), Contents(ledger.parts)
    view = view_outcome(document, job.extraction_id, contents)
    duplicate_of = find_first_copy(ledger, document, contents)
    if as_json:
        print_json(view, **item.about, duplicate_of=duplicate_of)
    else:
        copy = f" (a duplicate of {duplicate_of})" if duplicate_of else ""
        out.print(show_conclusion(view, f"{item.title or document.id}{copy}"))
    return view.status


def _print_unknown_kind(ledger: Ledger, item: Item, as_json: bool) -> None:
    """In JSON it has the keys of a conclusion, so that a script reads every line alike."""
    document = load_document(ledger, id_ := str(item.about["document_id"]))
    contents, kinds = Contents(ledger.parts), document.intake.kinds
    why = contents.note(kinds[-1].event.reason) if kinds else None
    detail = f"It is of no known kind. {why or ''} To give it one: onrecord classify {id_} KIND"
    if not as_json:
        out.print(Text.assemble(text(f"{item.title or id_}  ", "bold"), status("needs_review")))
        out.print(indented(text(f"! {detail}", "yellow")), "")
        return
    print_json(
        dict.fromkeys(("extractor", "extractor_version", "extraction_id")),
        status="needs_review",
        reasons=[{"code": "unknown_kind", "field": None, "detail": detail}],
        fields={},
        values={},
        checks=[],
        revision=document.envelopes[-1].position,
        approved=False,
        reported=False,
        duplicate_of=find_first_copy(ledger, document, contents),
        **item.about,
    )
