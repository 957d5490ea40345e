"""Routes for load balancers and monitoring."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import structlog
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder

from app.http.auth.access import AnyRole, ServerDep, ServerState
from app.records.catalog import engines
from ledger.database import storage
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError, RefusalError

log = structlog.get_logger()
router = APIRouter(tags=["operations"])

READY_SECONDS = 2.0
# Separate from the request threads, so that load does not look like a fault. Small, because a
# check that hangs keeps its thread.
_readiness_pool = ThreadPoolExecutor(4, "readiness")


class Health(Value):
    status: str = "ok"


@router.get("/healthz")
async def check_health() -> Health:
    """Liveness check. It touches neither the database nor the engine."""
    return Health()


@router.get("/readyz")
async def check_readiness(server: ServerDep) -> Health:
    """Readiness check: the database answers in time, and the engine, if any, can extract."""
    checking = asyncio.get_running_loop().run_in_executor(_readiness_pool, _unready_reason, server)
    try:
        reason = await asyncio.wait_for(checking, READY_SECONDS)
    except TimeoutError:
        reason = f"The database did not answer within {READY_SECONDS:g} seconds."
    if reason:
        log.warning("not ready", detail=reason)
        raise RefusalError(Code.NOT_READY, reason)
    return Health()


def _unready_reason(server: ServerState) -> str | None:
    """Why the server is not ready. The route needs no key, so this names no host, path or model."""
    service = server.service
    if service.worker.too_new:
        return service.worker.too_new.detail
    try:
        service.ledger.size()
        if not storage.has_free_space(service.ledger.database):
            return "The database's disk is full. Free some space."
        if storage.is_nearly_full(Path(tempfile.gettempdir())):
            return "The disk that takes uploads is full. Free some space."
        storage.require_writable(service.ledger.database)
        if server.has_engine and not service.engine.is_alive:
            return "The engine has stopped. Restart the server."
        if server.has_engine and engines.is_out_of_service(service.engine):
            return "The model's server is out of service. The log says why."
        if server.has_engine and engines.register(service.ledger, service.engine.info).retired:
            return "The model has been retired. Restart with another."
    except LedgerError as error:
        return f"The database cannot be used ({error.code}). The log says why."
    return None


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, server: ServerDep, _: AnyRole) -> Response:
    """Metrics in the Prometheus text format."""
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(server.metrics.registry), media_type=media_type)
