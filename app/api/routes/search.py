"""Routes that find documents."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse

from app.audit.search.export import Format, export
from app.http.access import SEE_WITHDRAWN, Anyone, TheService
from app.http.paging import CURSOR, DEFAULT_LIMIT, Limit, Page, take_page
from app.state.as_of import resolve_position
from app.state.search import Filter, StateFilter, parse_pairs, search, view_matches
from app.state.views import DocumentView
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.conclusion import Status
from projections.document import Document

router = APIRouter(prefix="/v1", tags=["documents"])

AsOf = Annotated[
    str | None, Query(description="A position, a time, or a day (meaning its end), in UTC.")
]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$", description=CURSOR)]
MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv"}


async def _filter(
    caller: Anyone,
    reference: Annotated[str | None, Query(description="As it was given on sending.")] = None,
    status: Annotated[Status | None, Query(description="Of a conclusion.")] = None,
    extractor: Annotated[str | None, Query(description="NAME or NAME@VERSION.")] = None,
    since: Annotated[
        str | None, Query(description="Received at or after this time or day.")
    ] = None,
    until: Annotated[str | None, Query(description="Received at or before it.")] = None,
    value: Annotated[list[str] | None, Query(description="FIELD=VALUE; may be repeated.")] = None,
    state: Annotated[StateFilter, Query(description="Of the document.")] = "active",
) -> Filter:
    if state in ("withdrawn", "any") and caller.role not in SEE_WITHDRAWN:
        raise RefusalError(Code.FORBIDDEN, "Only auditors and admins see withdrawn documents.")
    values = parse_pairs(value or [], "total=33.90")
    return Filter(
        reference, status, extractor, since, until, values, state, caller.role in SEE_WITHDRAWN
    )


Wanted = Annotated[Filter, Depends(_filter)]


class DocumentPage(Page[DocumentView]):
    position: int
    """Where in the ledger the documents stood like this."""


def page_position(ledger: Ledger, as_of: str | None, cursor: str | None) -> int:
    """The cursor carries the first page's position, so that all pages show one moment."""
    return resolve_position(ledger, cursor.partition("-")[0] if cursor else as_of)


def find_page(
    ledger: Ledger, wanted: Filter, as_of: str | None, cursor: str | None, limit: int
) -> tuple[list[Document], str | None]:
    position = page_position(ledger, as_of, cursor)
    after = int(cursor.partition("-")[2]) if cursor else -1
    found = search(ledger, wanted, position, after, expected=limit + 1)
    return take_page(found, limit, lambda last: f"{position}-{last.received.position}")


@router.get("/documents")
def list_documents(
    service: TheService,
    wanted: Wanted,
    as_of: AsOf = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> DocumentPage:
    """In order of arrival."""
    position = page_position(service.ledger, as_of, cursor)
    pinned = str(position) if position >= 0 else as_of
    documents, next_cursor = find_page(service.ledger, wanted, pinned, cursor, limit)
    views = list(view_matches(service.ledger, documents, wanted))
    return DocumentPage(items=views, next_cursor=next_cursor, position=position)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def export_conclusions(
    service: TheService, wanted: Wanted, as_of: AsOf = None, format: Format = "jsonl"
) -> StreamingResponse:
    """One conclusion to a line. The header `Ledger-Position` says as of when."""
    position = resolve_position(service.ledger, as_of)
    lines = export(service.ledger, wanted, position, format)
    headers = {
        "Content-Disposition": f'attachment; filename="conclusions.{format}"',
        "Ledger-Position": str(position),
    }
    return StreamingResponse(lines, headers=headers, media_type=MEDIA_TYPES[format])
