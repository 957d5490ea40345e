"""Reads the Documents page's search form, and puts each fault at the box that caused it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from typing import TypeVar, get_args

from pydantic import BaseModel, Field

from app.http.auth.access import SEE_WITHDRAWN
from app.http.filters import require_visible
from app.http.paging import MAX_POSITION
from app.records.catalog.principals import Caller
from app.state.as_of import parse_time
from app.state.search import Filter, StateFilter, parse_pairs, require_rangeable
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.conclusion import Status
from projections.search.ranges import FieldRange, make_range, parse_end
from projections.search.words import query_words

T = TypeVar("T")

_invalid = partial(RefusalError, Code.INVALID_REQUEST)


class SearchBoxes(BaseModel):
    """Every box as it was typed, so that no fault is refused before the page can show it."""

    text: str = ""
    status: str = ""
    extractor: str = ""
    since: str = ""
    until: str = ""
    reference: str = ""
    metadata: list[str] = []
    state: str = ""
    field: str = ""
    equals: str = ""
    low: str = ""
    high: str = ""
    before: int | None = Field(default=None, ge=-1, le=MAX_POSITION)
    """No box, but the arrival position at which a later page starts."""

    @property
    def filled(self) -> dict[str, object]:
        return self.model_dump(exclude={"before"}, exclude_defaults=True)

    @property
    def for_export(self) -> dict[str, object]:
        """The same search, in the API's parameters."""
        own = {name: x for name, x in self.filled.items() if name not in _OF_FIELD}
        has_range = self.low.strip() or self.high.strip()
        return own | {
            "text": self.text.strip(),
            "value": self.equals and f"{self.field}={self.equals}",
            "range": has_range and f"{self.field}={self.low}..{self.high}",
        }


_OF_FIELD = ("field", "equals", "low", "high")


@dataclass
class Search:
    criteria: Filter
    faults: dict[str, str] = field(default_factory=dict)
    """By the name of the box. With any, `criteria` is incomplete and must not be run."""
    status: HTTPStatus = HTTPStatus.OK

    @contextlib.contextmanager
    def reading(self, box: str) -> Iterator[None]:
        try:
            yield
        except RefusalError as error:
            self.faults.setdefault(box, error.detail)
            is_forbidden = error.code == Code.FORBIDDEN
            self.status = HTTPStatus.FORBIDDEN if is_forbidden else HTTPStatus.UNPROCESSABLE_ENTITY


def read_search(ledger: Ledger, boxes: SearchBoxes, caller: Caller) -> Search:
    found = Search(
        Filter(
            reference=boxes.reference or None,
            extractor=boxes.extractor or None,
            since=boxes.since or None,
            until=boxes.until or None,
            values={boxes.field: boxes.equals} if boxes.equals else {},
            with_withdrawn=caller.role in SEE_WITHDRAWN,
            text=boxes.text.strip() or None,
        )
    )
    with found.reading("text"):
        query_words(boxes.text)
    with found.reading("status"):
        status: Status | None = _choice(boxes.status, get_args(Status))
        found.criteria = replace(found.criteria, status=status)
    with found.reading("state"):
        state: StateFilter = _choice(boxes.state, get_args(StateFilter)) or "active"
        require_visible(state, caller)
        found.criteria = replace(found.criteria, state=state)
    with found.reading("metadata"):
        found.criteria = replace(found.criteria, metadata=parse_pairs(boxes.metadata))
    _check_period(found, boxes)
    if wanted := _read_range(found, boxes):
        with found.reading("field"):
            require_rangeable(ledger, wanted)
            found.criteria = replace(found.criteria, ranges=(wanted,))
    return found


def _choice(given: str, choices: tuple[T, ...]) -> T | None:
    if given and given not in choices:
        raise _invalid(f"{given!r} is none of the choices.")
    return next((each for each in choices if each == given), None)


def _check_period(found: Search, boxes: SearchBoxes) -> None:
    since = None
    with found.reading("since"):
        since = parse_time(boxes.since, end_of_day=False) if boxes.since else None
    with found.reading("until"):
        until = parse_time(boxes.until, end_of_day=True) if boxes.until else None
        if since and until and until < since:
            raise _invalid("The period ends before it starts.")


def _read_range(found: Search, boxes: SearchBoxes) -> FieldRange | None:
    low = high = wanted = None
    with found.reading("low"):
        low = parse_end(boxes.low, is_high=False)
    with found.reading("high"):
        high = parse_end(boxes.high, is_high=True)
    with found.reading("field"):
        if (boxes.equals or low or high) and not boxes.field:
            raise _invalid("Choose the field to compare.")
    with found.reading("high"):
        if (low or high) and boxes.field:
            wanted = make_range(boxes.field, boxes.low, boxes.high)
    return wanted
