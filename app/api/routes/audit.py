"""Read-only audit routes: diff, impact, fragility, replay, bundles and packs."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.concurrency import run_in_threadpool

from app.api.routes.documents.search import Cursor, find_page
from app.audit.compare import replay
from app.audit.compare.diff import Criterion, Diff, diff
from app.audit.compare.impact import Impact, impact
from app.audit.explain import fragility
from app.audit.explain.fragility import MAX_NOISE, MIN_NOISE, Fragility, FragilitySummary
from app.audit.pack.terms import PackRequest
from app.http.auth.access import SEE_WITHDRAWN, AnyRole, Auditor, ServiceDep
from app.http.downloads import Download, bundle_download, pack_download
from app.http.filters import AsOf, SearchFilter
from app.http.paging import DEFAULT_LIMIT, MAX_POSITION, IdCursor, Limit, Page, take_page
from app.state.as_of import resolve_position
from app.state.search import search
from inference.lab.noise import DEFAULT_NOISE

router = APIRouter(prefix="/v1", tags=["audit"])

Noise = Annotated[
    float,
    Query(ge=MIN_NOISE, le=MAX_NOISE, description="By how many logits a margin moves, on average."),
]


@router.get("/diff")
def get_diff(
    service: ServiceDep,
    caller: AnyRole,
    left: Annotated[
        str, Query(description="An extraction, NAME@VERSION, a model, or alone a document.")
    ],
    right: str | None = None,
    by: Criterion = "values",
    extractor: str | None = None,
    cursor: IdCursor = "",
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Diff]:
    """Compares two extractions, extractor versions or models, or a document's last two answers."""
    found = diff(
        service.ledger,
        left,
        right,
        by,
        extractor=extractor,
        after=cursor,
        with_withdrawn=caller.role in SEE_WITHDRAWN,
    )
    items, next_cursor = take_page(found, limit, lambda last: last.document_id)
    return Page(items=items, next_cursor=next_cursor)


@router.get("/impact")
def get_impact(
    service: ServiceDep,
    _: Auditor,
    model: str | None = None,
    extractor: Annotated[str | None, Query(description="NAME@VERSION.")] = None,
    head: str | None = None,
    cursor: IdCursor = "",
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Impact]:
    """The conclusions and decisions that rest on a model, an extractor version or a head.

    With none: the decisions whose conclusion has changed since.
    """
    found = impact(service.ledger, model=model, extractor=extractor, head=head, after=cursor)
    items, next_cursor = take_page(found, limit, lambda last: last.document_id)
    return Page(items=items, next_cursor=next_cursor)


@router.get("/fragility")
def list_fragility(
    service: ServiceDep,
    _: Auditor,
    criteria: SearchFilter,
    noise: Noise = DEFAULT_NOISE,
    as_of: AsOf = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Page[Fragility]:
    """The chance that a noisy stack would change each conclusion. `limit` counts documents."""
    documents, next_cursor = find_page(service.ledger, criteria, as_of, cursor, limit)
    found = fragility.measure_documents(service.ledger, documents, criteria, noise)
    return Page(items=list(found), next_cursor=next_cursor)


@router.get("/fragility/summary")
def summarise_fragility(
    service: ServiceDep,
    _: Auditor,
    criteria: SearchFilter,
    noise: Noise = DEFAULT_NOISE,
    as_of: AsOf = None,
) -> FragilitySummary:
    """Fragility totals. This reads every matching answer, so filter it on a large ledger."""
    ledger = service.ledger
    position = resolve_position(ledger, as_of)
    found = fragility.measure_documents(ledger, search(ledger, criteria, position), criteria, noise)
    return fragility.summarise(found, position, noise)


@router.post("/extractions/{extraction_id}/replay")
async def replay_extraction(extraction_id: str, service: ServiceDep, _: Auditor) -> replay.Replay:
    """Runs the stored request again and compares the logits, bit for bit."""
    record, extraction = await run_in_threadpool(replay.find, service.ledger, extraction_id)
    return await replay.replay(record, extraction, service.engines.matching)


@router.get("/documents/{document_id}/bundle", response_class=Download)
def get_bundle(
    document_id: str,
    service: ServiceDep,
    _: Auditor,
    with_precedents: bool = False,
    old_size: Annotated[
        int | None,
        Query(ge=1, le=MAX_POSITION, description="The size of your checkpoint, to link it to."),
    ] = None,
) -> Download:
    """A ZIP file of the document's record, which `onrecord verify` checks offline."""
    sizes = [old_size] if old_size else []
    return bundle_download(service, document_id, with_precedents=with_precedents, old_sizes=sizes)


@router.post("/packs", response_class=Download)
def make_pack(body: PackRequest, service: ServiceDep, _: Auditor) -> Download:
    """A ZIP file of a period's events, control totals and a sample. Nothing of it is stored.

    Unless `schedule` is false, it discloses the findings of every document in the period.
    """
    return pack_download(service, body)
