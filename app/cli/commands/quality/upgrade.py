"""Commands that compare, promote and roll back answers, and estimate their error. No model runs."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from typer import Argument, BadParameter, Option

from app.audit.compare import diff as diffs
from app.audit.search.error_rate import estimate_errors
from app.cli import options as o
from app.cli.filters import ByExtractor, BySince, ByUntil, with_filters
from app.cli.render.comparisons import show_diff, show_error_estimate, show_outcomes
from app.cli.render.conclusions import show_conclusion
from app.cli.render.output import count, emit, out, print_json, print_line, print_note, progress
from app.records.catalog import extractors
from app.records.documents import review
from app.records.documents.promotion import promote_all, roll_back_all
from app.state.as_of import resolve_position
from app.state.search import Filter, search
from app.state.sources import find_source, is_source
from app.state.views import ConclusionView


def diff(
    left: Annotated[
        str, Argument(help="An extraction id, NAME@VERSION, a model, or alone a document id.")
    ],
    right: Annotated[str | None, Argument(help="Another of the same kind.")] = None,
    by: Annotated[
        diffs.Criterion, Option(help="What must be equal to count as the same.")
    ] = "values",
    extractor: o.WhichExtractor = None,
    totals: Annotated[bool, Option("--summary", help="Print the totals alone.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Compare two extractions, extractor versions or models, and judge them by reviewed values."""

    def shown(pairs: Iterable[diffs.Diff]) -> Iterator[diffs.Diff]:
        for found in pairs:
            if not totals:
                emit(found, as_json, show_diff)
            yield found

    with o.open_for_reading() as service:
        pairs = diffs.diff(service.ledger, left, right, by, extractor=extractor)
        summary = diffs.summarise(shown(pairs))
    if as_json and totals:
        print_json(summary)
    elif summary.fields and not as_json:
        out.print(show_outcomes(summary))
    print_note(f"{summary.same:,} of {count(summary.pairs, 'pair')} with the same {by}.")


@with_filters(without=("extractor", "state"))
def promote(
    criteria: Filter,
    what: Annotated[
        str, Argument(metavar="EXTRACTION_ID|NAME@VERSION|MODEL", help="One answer, or all by it.")
    ],
    reason: o.Reason,
    as_json: o.AsJson = False,
) -> None:
    """Make stored answers current. With no filter, a version also becomes what its name means."""
    with o.open_for_writing() as (service, actor):
        ledger = service.ledger
        if not is_source(ledger, what):
            if criteria != Filter():
                raise BadParameter("filters go with NAME@VERSION, or a model on record.")
            emit(review.promote(ledger, what, reason, actor=actor), as_json, show_conclusion)
            return
        source = find_source(ledger, what)
        documents = search(ledger, criteria, ledger.size() - 1)
        changed = promote_all(ledger, source, documents, criteria, reason, actor=actor)
        if source.version and criteria == Filter():
            live = extractors.promote(ledger, source.version.id, reason, actor=actor)
            print_note(f"The name {live.name} means {live.id}.")
        _report("Promoted", changed, as_json)


@with_filters(without=("extractor", "made_by", "state"))
def rollback(
    criteria: Filter,
    what: Annotated[
        str, Argument(metavar="NAME@VERSION|MODEL", help="Whose answers to put aside.")
    ],
    reason: o.Reason,
    as_json: o.AsJson = False,
) -> None:
    """Restore what was current before a version or a model. With no filter, the name's too."""
    with o.open_for_writing() as (service, actor):
        ledger = service.ledger
        source = find_source(ledger, what)
        if source.version and criteria == Filter():
            live = extractors.roll_back(ledger, source.version.id, reason, actor=actor)
            print_note(f"The name {source.version.name} means {live.id if live else 'nothing'}.")
        documents = search(ledger, criteria, ledger.size() - 1)
        changed = roll_back_all(ledger, source, documents, criteria, reason, actor=actor)
        _report("Rolled back", changed, as_json)
    option = "--extractor" if source.version else "--model"
    print_note(f"A document with no earlier answer keeps its own: onrecord impact {option} {what}")


def _report(done: str, changed: Iterable[ConclusionView], as_json: bool) -> None:
    total = flagged = 0
    with progress(done, None) as tick:
        for view in changed:
            if as_json:
                print_json(view)
            total, flagged = total + 1, flagged + (view.status == "needs_review")
            tick()
    line = f"{done} {count(total, 'conclusion')}, with {flagged:,} for review."
    (print_note if as_json else print_line)(line)


def error_rate(
    extractor: ByExtractor = None,
    since: BySince = None,
    until: ByUntil = None,
    as_of: o.AsOf = None,
    as_json: o.AsJson = False,
) -> None:
    """Estimate the error among automatically accepted values, from their spot checks."""
    with o.open_for_reading() as service:
        ledger = service.ledger
        position = resolve_position(ledger, as_of)
        found = estimate_errors(ledger, position, extractor=extractor, since=since, until=until)
    for estimate in found:
        emit(estimate, as_json, show_error_estimate)
    print_note(f"{count(len(found), 'extractor')}, as of position {position}.")
