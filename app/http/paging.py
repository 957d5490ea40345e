"""Cursor paging."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel

T = TypeVar("T")

DEFAULT_LIMIT = 100
MAX_POSITION = 2**62
CURSOR = "The `next_cursor` of the page before."
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
IdCursor = Annotated[str, Query(pattern=r"^[a-z0-9_]{0,64}$", description=CURSOR)]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None = None
    """Give it as `cursor`, with the same query, for the next page. None on the last."""


def take_page(
    items: Iterable[T], limit: int, cursor: Callable[[T], str]
) -> tuple[list[T], str | None]:
    """Returns one page of items, and the next cursor if more follow."""
    found = list(islice(items, limit + 1))
    return found[:limit], cursor(found[limit - 1]) if len(found) > limit else None
