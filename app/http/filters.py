"""The query parameters that select documents."""

from typing import Annotated

from fastapi import Depends, Query

from app.http.auth.access import SEE_WITHDRAWN, AnyRole
from app.records.catalog.principals import Caller
from app.state.search import Filter, StateFilter, parse_pairs
from onrecord.errors import Code, RefusalError
from projections.folds.conclusion import Status
from projections.search.ranges import parse_range

AsOf = Annotated[
    str | None, Query(description="A position, a time, or a day (meaning its end), in UTC.")
]


def require_visible(state: StateFilter, caller: Caller) -> None:
    if state in ("withdrawn", "any") and caller.role not in SEE_WITHDRAWN:
        raise RefusalError(Code.FORBIDDEN, "Only auditors and admins see withdrawn documents.")


async def _filter(
    caller: AnyRole,
    reference: Annotated[str | None, Query(description="As it was given on sending.")] = None,
    status: Annotated[Status | None, Query(description="Of a conclusion.")] = None,
    extractor: Annotated[str | None, Query(description="NAME or NAME@VERSION.")] = None,
    since: Annotated[
        str | None, Query(description="Received at or after this time or day.")
    ] = None,
    until: Annotated[str | None, Query(description="Received at or before it.")] = None,
    value: Annotated[list[str] | None, Query(description="FIELD=VALUE; may be repeated.")] = None,
    state: Annotated[StateFilter, Query(description="Of the document.")] = "active",
    metadata: Annotated[
        list[str] | None, Query(description="KEY=VALUE, as given on sending; may be repeated.")
    ] = None,
    text: Annotated[
        str | None,
        Query(description="Words that each start one in the text, values, file name or reference."),
    ] = None,
    ranges: Annotated[
        list[str] | None,
        Query(alias="range", description="FIELD=LOW..HIGH, of numbers or dates; may be repeated."),
    ] = None,
) -> Filter:
    require_visible(state, caller)
    return Filter(
        reference,
        status,
        extractor,
        since,
        until,
        parse_pairs(value or []),
        state,
        with_withdrawn=caller.role in SEE_WITHDRAWN,
        metadata=parse_pairs(metadata or []),
        text=text,
        ranges=tuple(map(parse_range, ranges or [])),
    )


SearchFilter = Annotated[Filter, Depends(_filter)]
