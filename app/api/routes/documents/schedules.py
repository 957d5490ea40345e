"""Routes for retention schedules, and for holds on many documents."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from app.api.bodies import ReasonRequest, RequestBody
from app.http.auth.access import Admin, AnyRole, Auditor, ServiceDep, VisibleDocument
from app.http.filters import SearchFilter
from app.http.paging import DEFAULT_LIMIT, IdCursor, Limit, Page, take_page
from app.records.retention import holds, runs, schedules
from app.records.retention.due import Policy, Retention, find_due
from app.state.search import Filter
from onrecord.errors import Code, RefusalError

router = APIRouter(prefix="/v1", tags=["retention"])


class ScheduleRequest(ReasonRequest):
    extractor: str | None
    """Its name, or null for every document that has no schedule of its own."""
    keep_days: int | None = None
    """Nothing erases a document sooner. For those that have it, it can never be shortened."""
    erase_after_days: int | None = None
    """With neither period, the schedule is removed."""


class RunRequest(RequestBody):
    dry_run: bool
    trust_clock: bool = False
    """Says that the clock is right, after more than a week with no run."""


class HoldRequest(ReasonRequest):
    hold_id: str | None = None
    """The hold to extend or to release."""


async def _selection(
    criteria: SearchFilter,
    everything: Annotated[bool, Query(alias="all", description="Needed with no filter.")] = False,
) -> Filter:
    if not everything and criteria == Filter(with_withdrawn=criteria.with_withdrawn):
        raise RefusalError(Code.INVALID_REQUEST, "Give a filter, or all=true for every document.")
    return criteria


Selection = Annotated[Filter, Depends(_selection)]


@router.get("/retention/schedules")
def list_schedules(service: ServiceDep, _: AnyRole) -> Page[schedules.ScheduleChange]:
    """Every change to a schedule, oldest first."""
    return Page(items=schedules.list_schedules(service.ledger))


@router.post("/retention/schedules")
def set_schedule(
    body: ScheduleRequest, service: ServiceDep, caller: Admin
) -> schedules.ScheduleChange:
    """Replaces an extractor's schedule, for its stored documents too."""
    given = body.keep_days, body.erase_after_days
    periods = None if given == (None, None) else schedules.make_periods(*given)
    return schedules.set_schedule(
        service.ledger, body.extractor, periods, body.reason, actor=caller.id
    )


@router.get("/retention/due")
def list_due(
    service: ServiceDep,
    _: Auditor,
    until: Annotated[str | None, Query(description="A time or a day; by default now.")] = None,
    cursor: IdCursor = "",
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Retention]:
    """The documents that fall due for erasure by then, held ones included."""
    found = find_due(service.ledger, service.settings.min_retention_days, until, cursor)
    items, next_cursor = take_page(found, limit, lambda last: last.document_id)
    return Page(items=items, next_cursor=next_cursor)


@router.post("/retention/runs")
def run_retention(body: RunRequest, service: ServiceDep, caller: Admin) -> runs.RetentionRun:
    """Erases what is due, for good. A server does this daily by itself."""
    ledger, days = service.ledger, service.settings.min_retention_days
    if body.dry_run:
        return runs.preview(ledger, days)
    return runs.erase_due(ledger, days, actor=caller.id, trust_clock=body.trust_clock)


@router.get("/documents/{document_id}/retention")
def get_retention(document: VisibleDocument, service: ServiceDep) -> Retention:
    """Until when the document is kept, and when it falls due."""
    return Policy.load(service.ledger, service.settings.min_retention_days).judge(document)[0]


@router.post("/holds")
def hold_documents(
    caller: Admin, criteria: Selection, body: HoldRequest, service: ServiceDep
) -> holds.HoldChange:
    """Places one hold on every document that the query selects now, withdrawn ones included."""
    return holds.hold_matching(
        service.ledger, criteria, body.reason, actor=caller.id, hold_id=body.hold_id
    )


@router.post("/holds/release")
def release_documents(
    caller: Admin, criteria: Selection, body: HoldRequest, service: ServiceDep
) -> holds.HoldChange:
    """Releases one hold from the documents that the query selects. Their other holds stay."""
    return holds.release_matching(
        service.ledger, criteria, body.hold_id, body.reason, actor=caller.id
    )
