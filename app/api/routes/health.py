"""Routes for load balancers and monitoring."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import structlog
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder

from app.http.access import Anyone, Server, TheServer
from app.records.catalog import engines
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError, RefusalError

log = structlog.get_logger()
router = APIRouter(tags=["operations"])

READY_SECONDS = 2.0
# Apart from the requests' threads, so that load does not look like a fault. And few, because a
# check that hangs keeps its thread.
_checkers = ThreadPoolExecutor(4, "readiness")


class Health(Value):
    status: str = "ok"


@router.get("/healthz")
async def check_health() -> Health:
    """The process is up. It asks nothing of the database or the engine."""
    return Health()


@router.get("/readyz")
async def check_readiness(server: TheServer) -> Health:
    """The database answers in time, and this server's engine, if it has one, would extract."""
    checking = asyncio.get_running_loop().run_in_executor(_checkers, _obstacle, server)
    try:
        obstacle = await asyncio.wait_for(checking, READY_SECONDS)
    except TimeoutError:
        obstacle = f"The database did not answer within {READY_SECONDS:g} seconds."
    if obstacle:
        log.warning("not ready", detail=obstacle)
        raise RefusalError(Code.NOT_READY, obstacle)
    return Health()


def _obstacle(server: Server) -> str | None:
    """Anyone may read this, so it names no host, path or model."""
    service = server.service
    try:
        service.ledger.size()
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
def get_metrics(request: Request, server: TheServer, _: Anyone) -> Response:
    """In the text format of Prometheus."""
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(server.metrics.registry), media_type=media_type)
