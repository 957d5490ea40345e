"""The route for the record of reads."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.audit.search.reads import ReadView, find_reads
from app.http.auth.access import Auditor, ServiceDep
from app.http.paging import CURSOR, DEFAULT_LIMIT, MAX_POSITION, Limit, Page, take_page

router = APIRouter(prefix="/v1", tags=["audit"])


@router.get("/reads")
def list_reads(
    service: ServiceDep,
    _: Auditor,
    document_id: str | None = None,
    actor_id: str | None = None,
    action: str | None = None,
    since: str | None = None,
    until: str | None = None,
    cursor: Annotated[int | None, Query(ge=0, le=MAX_POSITION, description=CURSOR)] = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[ReadView]:
    """Lists who was given which documents' content, newest first."""
    service.reads.flush()
    found = find_reads(
        service.ledger,
        document_id=document_id,
        actor_id=actor_id,
        action=action,
        since=since,
        until=until,
        before=cursor,
    )
    items, next_cursor = take_page(found, limit, lambda last: str(last.number))
    return Page(items=items, next_cursor=next_cursor)
