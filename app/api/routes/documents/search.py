"""Routes that search and export documents, and the change feed."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from app.audit.export.export import Format
from app.audit.export.feed import START, ChangePage, read_changes
from app.http.auth.access import ServiceDep
from app.http.downloads import MEDIA_TYPES, export_download
from app.http.filters import AsOf, SearchFilter
from app.http.paging import CURSOR, DEFAULT_LIMIT, MAX_POSITION, Limit, Page, take_page
from app.state.as_of import resolve_position
from app.state.search import Filter, search, view_matches
from app.state.views import DocumentView
from ledger.store.ledger import Ledger
from projections.folds.document import Document

router = APIRouter(prefix="/v1", tags=["documents"])

Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$", description=CURSOR)]
Rows = Annotated[
    str | None,
    Query(description="A list, such as `items`, whose rows are exported in place of conclusions."),
]
After = Annotated[
    int | None,
    Query(ge=START, le=MAX_POSITION, description="Only what has changed since this position."),
]


class DocumentPage(Page[DocumentView]):
    position: int
    """The ledger position that this page shows the documents as of."""


def page_position(ledger: Ledger, as_of: str | None, cursor: str | None) -> int:
    """The cursor carries the first page's position, so that all pages show one moment."""
    return resolve_position(ledger, cursor.partition("-")[0] if cursor else as_of)


def find_page(
    ledger: Ledger, criteria: Filter, as_of: str | None, cursor: str | None, limit: int
) -> tuple[list[Document], str | None]:
    position = page_position(ledger, as_of, cursor)
    after = int(cursor.partition("-")[2]) if cursor else -1
    found = search(ledger, criteria, position, after, expected=limit + 1)
    return take_page(found, limit, lambda last: f"{position}-{last.received.position}")


@router.get("/documents")
def list_documents(
    service: ServiceDep,
    criteria: SearchFilter,
    as_of: AsOf = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> DocumentPage:
    """Lists documents in order of arrival."""
    position = page_position(service.ledger, as_of, cursor)
    pinned = str(position) if position >= 0 else as_of
    documents, next_cursor = find_page(service.ledger, criteria, pinned, cursor, limit)
    views = list(view_matches(service.ledger, documents, criteria))
    return DocumentPage(items=views, next_cursor=next_cursor, position=position)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def export_conclusions(
    service: ServiceDep,
    criteria: SearchFilter,
    as_of: AsOf = None,
    format: Format = "jsonl",
    rows: Rows = None,
    after: After = None,
) -> StreamingResponse:
    """Exports one conclusion a line, as of the position in the `Ledger-Position` header."""
    return export_download(service.ledger, criteria, as_of, format, rows, after)


@router.get("/changes")
def list_changes(
    service: ServiceDep, criteria: SearchFilter, after: After = None, limit: Limit = DEFAULT_LIMIT
) -> ChangePage:
    """Lists each change to what an export with these filters holds, in order and without gaps."""
    return read_changes(service.ledger, criteria, START if after is None else after, limit)
