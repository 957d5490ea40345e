"""Routes that measure an extractor, and that promote or roll back in bulk."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.bodies import ReasonRequest
from app.api.routes.documents.search import Cursor, find_page
from app.audit.compare.diff import Criterion, DiffSummary, diff, summarise
from app.audit.search.error_rate import ErrorEstimate, estimate_errors
from app.http.auth.access import SEE_WITHDRAWN, Admin, AnyRole, Auditor, Reviewer, ServiceDep
from app.http.filters import AsOf, SearchFilter
from app.http.paging import DEFAULT_LIMIT, Limit, Page
from app.records.catalog import extractors
from app.records.documents.promotion import promote_all, roll_back_all
from app.state.as_of import resolve_position
from app.state.catalog import ExtractorView, view_extractor
from app.state.sources import find_source
from app.state.views import ConclusionView
from ledger.format.contents import Contents

router = APIRouter(prefix="/v1", tags=["upgrades"])


class BulkPromotionRequest(ReasonRequest):
    source: str
    """NAME@VERSION, or a model's name or the SHA-256 of its weights."""


@router.get("/diff/summary")
def summarise_diff(
    service: ServiceDep,
    caller: AnyRole,
    left: Annotated[str, Query(description="NAME@VERSION, or a model.")],
    right: str,
    by: Criterion = "values",
    extractor: str | None = None,
) -> DiffSummary:
    """Counts the reviewed values that `right` fixes and regresses. It reads every pair."""
    with_withdrawn = caller.role in SEE_WITHDRAWN
    return summarise(
        diff(service.ledger, left, right, by, extractor=extractor, with_withdrawn=with_withdrawn)
    )


@router.post("/extractors/{version_id}/promotion")
def promote_extractor(
    version_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> ExtractorView:
    """Makes NAME@VERSION what NAME means. Later versions become candidates."""
    version = extractors.promote(service.ledger, version_id, body.reason, actor=caller.id)
    return view_extractor(version, Contents(service.ledger.parts))


@router.post("/promotions")
def promote_extractions(
    body: BulkPromotionRequest,
    service: ServiceDep,
    caller: Reviewer,
    criteria: SearchFilter,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[ConclusionView]:
    """Makes the source's answers current on a page of documents, and lists those that changed."""
    ledger = service.ledger
    source = find_source(ledger, body.source)
    documents, next_cursor = find_page(ledger, criteria, None, cursor, limit)
    changed = promote_all(ledger, source, documents, criteria, body.reason, actor=caller.id)
    return Page(items=list(changed), next_cursor=next_cursor)


@router.post("/rollbacks")
def roll_back_extractions(
    body: BulkPromotionRequest,
    service: ServiceDep,
    caller: Reviewer,
    criteria: SearchFilter,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[ConclusionView]:
    """On a page of documents, restores what was current before the source's answers."""
    ledger = service.ledger
    source = find_source(ledger, body.source)
    documents, next_cursor = find_page(ledger, criteria, None, cursor, limit)
    changed = roll_back_all(ledger, source, documents, criteria, body.reason, actor=caller.id)
    return Page(items=list(changed), next_cursor=next_cursor)


@router.get("/error-rate")
def estimate_error_rate(
    service: ServiceDep,
    _: Auditor,
    extractor: Annotated[str | None, Query(description="NAME or NAME@VERSION.")] = None,
    since: Annotated[str | None, Query(description="Received from this time or day.")] = None,
    until: Annotated[str | None, Query(description="Received up to it.")] = None,
    as_of: AsOf = None,
) -> Page[ErrorEstimate]:
    """For each extractor, the error among automatically accepted values, from its spot checks."""
    position = resolve_position(service.ledger, as_of)
    found = estimate_errors(service.ledger, position, extractor=extractor, since=since, until=until)
    return Page(items=found)
