"""The options that select documents, for every command that takes a `Filter`."""

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from app.state.search import Filter, StateFilter, parse_pairs
from projections.folds.conclusion import Status
from projections.search.ranges import parse_range

Command = Callable[..., None]

_FILTERS = "Filters"
ByReference = Annotated[str | None, Option("--reference", rich_help_panel=_FILTERS)]
ByStatus = Annotated[Status | None, Option("--status", rich_help_panel=_FILTERS)]
BySince = Annotated[
    str | None, Option("--since", help="Received from this day or time.", rich_help_panel=_FILTERS)
]
ByUntil = Annotated[
    str | None, Option("--until", help="Received up to this day or time.", rich_help_panel=_FILTERS)
]
ByValue = Annotated[
    list[str] | None, Option("--value", metavar="FIELD=VALUE", rich_help_panel=_FILTERS)
]
ByMetadata = Annotated[
    list[str] | None, Option("--metadata", metavar="KEY=VALUE", rich_help_panel=_FILTERS)
]
ByText = Annotated[
    str | None,
    Option(
        "--text",
        metavar="WORDS",
        help="Starts of words in the text, values, file name or reference.",
        rich_help_panel=_FILTERS,
    ),
]
ByRange = Annotated[
    list[str] | None,
    Option(
        "--range",
        metavar="FIELD=LOW..HIGH",
        help="Of numbers or dates. One end may be left out.",
        rich_help_panel=_FILTERS,
    ),
]
ByState = Annotated[StateFilter, Option("--state", rich_help_panel=_FILTERS)]
ByExtractor = Annotated[
    str | None, Option("--extractor", help="NAME or NAME@VERSION.", rich_help_panel=_FILTERS)
]
MadeBy = Annotated[
    str | None,
    Option("--from", help="Now concluded by NAME or NAME@VERSION.", rich_help_panel=_FILTERS),
]


def _make_filter(
    *,
    text: ByText = None,
    reference: ByReference = None,
    status: ByStatus = None,
    extractor: ByExtractor = None,
    made_by: MadeBy = None,
    since: BySince = None,
    until: ByUntil = None,
    values: ByValue = None,
    ranges: ByRange = None,
    metadata: ByMetadata = None,
    state: ByState = "active",
) -> Filter:
    """`made_by` is `extractor` for the commands in which `--extractor` would mean the new one."""
    pairs, given = parse_pairs(values or []), parse_pairs(metadata or [])
    common = Filter(reference, status, extractor or made_by, since, until, pairs, state)
    return replace(common, metadata=given, text=text, ranges=tuple(map(parse_range, ranges or [])))


def with_filters(without: Collection[str] = ("made_by",)) -> Callable[[Command], Command]:
    """Shows Typer the filter options in place of a command's `criteria`, which they then make."""
    offered = inspect.signature(_make_filter).parameters.values()
    options = [x for x in offered if x.name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            criteria = _make_filter(**{x.name: given.pop(x.name) for x in options})
            command(criteria=criteria, **given)

        own = [x for x in inspect.signature(command).parameters.values() if x.name != "criteria"]
        vars(run)["__signature__"] = inspect.Signature([*own, *options])
        run.__annotations__ = {x.name: x.annotation for x in (*own, *options)}
        return run

    return decorate
