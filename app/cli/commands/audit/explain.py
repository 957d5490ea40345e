"""Commands that explain and list conclusions. None loads a model."""

from functools import partial
from typing import Annotated

from rich.console import Group
from rich.text import Text
from typer import Option

from app.audit.compare import impact as impacts
from app.audit.explain import explain as explanations
from app.cli import options as o
from app.cli.filters import with_filters
from app.cli.render.conclusions import describe_decision, indented, show_explanation
from app.cli.render.output import (
    count,
    emit,
    format_time,
    print_json,
    print_line,
    print_note,
    status,
    text,
)
from app.state.as_of import resolve_position
from app.state.search import Filter, search, view_matches
from app.state.views import DocumentView


def explain(
    document_id: o.DocumentId,
    as_of: o.AsOf = None,
    field: Annotated[str | None, Option(help="Only this field.")] = None,
    extractor: o.WhichExtractor = None,
    full: Annotated[bool, Option("--full", help="Print each prompt too.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Say what was concluded about a document, and why."""
    with o.open_for_reading() as service:
        explanation = explanations.explain(
            service.ledger, document_id, as_of=as_of, extractor=extractor, field=field
        )
    emit(explanation, as_json, partial(show_explanation, full=full))


@with_filters()
def list_documents(
    criteria: Filter,
    as_of: o.AsOf = None,
    as_json: o.AsJson = False,
) -> None:
    """List documents, in order of arrival."""
    total = 0
    with o.open_for_reading() as service:
        ledger = service.ledger
        position = resolve_position(ledger, as_of)
        for view in view_matches(ledger, search(ledger, criteria, position), criteria):
            (print_json if as_json else _list_line)(view)
            total += 1
    print_note(f"{count(total, 'document')}, as of position {position}.")


def _list_line(view: DocumentView) -> None:
    verdicts = [Text.assemble(f"{x.extractor} ", status(x.status)) for x in view.conclusions]
    if view.children:
        verdicts = [text(f"holds {count(len(view.children), 'document')}", "dim")]
    elif not verdicts:
        verdicts = [Text.assemble("no kind ", status(view.kind_status) if view.kind_status else "")]
    about = [
        view.file_name,
        view.reference,
        view.duplicate_of and f"duplicate of {view.duplicate_of}",
    ]
    print_line(
        f"{view.document_id}  ",
        text(f"{format_time(view.received_at)}  ", "dim"),
        Text(", ").join(verdicts) if view.state == "active" else status(view.state),
        "".join(f"  {' '.join(words.split())}" for words in about if words),
    )


def impact(
    model: Annotated[str | None, Option(help="Its name, or the SHA-256 of its weights.")] = None,
    extractor: Annotated[str | None, Option(metavar="NAME@VERSION")] = None,
    head: Annotated[str | None, Option(metavar="HEAD_ID")] = None,
    as_json: o.AsJson = False,
) -> None:
    """List what depends on a model, extractor version or head; with none, outdated decisions."""
    num_conclusions = num_decisions = 0
    with o.open_for_reading() as service:
        for found in impacts.impact(service.ledger, model=model, extractor=extractor, head=head):
            emit(found, as_json, _show_impact)
            num_conclusions += len(found.conclusions)
            num_decisions += len(found.decisions)
    print_note(f"{count(num_conclusions, 'conclusion')} and {count(num_decisions, 'decision')}.")


def _show_impact(found: impacts.Impact) -> Group:
    lines = [f"conclusion by {each.extractor}: {each.status}" for each in found.conclusions]
    lines += (f"decision {describe_decision(each)}" for each in found.decisions)
    return Group(text(found.document_id), indented(*map(text, lines)))
