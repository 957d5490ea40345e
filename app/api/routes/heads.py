"""Routes that train extractors, and list, retire and erase heads."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.concurrency import run_in_threadpool

from app.api.bodies import ReasonRequest
from app.http.auth.access import Admin, Auditor, ServiceDep
from app.http.paging import Page
from app.records.catalog import extractors
from app.records.training import retirement
from app.records.training.train import Training
from app.state.learning import heads
from app.state.learning.heads import HeadStatus

router = APIRouter(prefix="/v1", tags=["catalog"])


@router.post("/extractors/{extractor}/training")
async def train_extractor(extractor: str, service: ServiceDep, caller: Admin) -> Training:
    """Fits the heads of NAME or NAME@VERSION to its reviewed documents, and answers when done."""
    version = await run_in_threadpool(extractors.resolve, service.ledger, extractor)
    return await service.trainer.train(version, actor=caller.id)


@router.get("/heads")
def list_heads(
    service: ServiceDep,
    _: Auditor,
    learned_from: Annotated[
        str | None, Query(description="A document's id: only heads whose weights hold some of it.")
    ] = None,
) -> Page[HeadStatus]:
    """Lists the heads, oldest first, each with its lineage and figures."""
    ids = None if learned_from is None else heads.learned_from(service.ledger, learned_from)
    return Page(items=heads.list_heads(service.ledger, ids))


@router.post("/heads/{head_id}/retirement")
def retire_head(
    head_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> HeadStatus:
    """Takes a head out of use. What it concluded stays on record, and still replays."""
    return retirement.retire_head(service.ledger, head_id, body.reason, actor=caller.id)


@router.post("/heads/{head_id}/erasure")
def erase_head(head_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin) -> HeadStatus:
    """Deletes a head's weights for good. Its answers stay on record, and no longer replay."""
    return retirement.erase_heads(service.ledger, [head_id], body.reason, actor=caller.id)[0]
