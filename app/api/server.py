"""Assembles the API, and runs the background work beside it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib.metadata import version

from fastapi import FastAPI

from app.api.openapi import Api
from app.api.routes import (
    attesters,
    audit,
    catalog,
    documents,
    heads,
    health,
    ingestion,
    intake,
    proofs,
    reference,
    retention,
    review,
    search,
    upgrades,
)
from app.http import problems
from app.http.access import ServerState
from app.http.authenticator import Authenticator
from app.http.metrics import Metrics
from app.periodic import run_periodically
from app.state.subscription import EventSubscription
from app.webhooks.destinations import read_destinations
from app.webhooks.sender import deliver_webhooks
from app.wiring import Service
from projections.runner import catch_up

DESCRIPTION = """Send documents, read what was concluded, and ask why.

All but the health checks need a key: `onrecord keys create --role admin`, then press Authorize.
"""
# Reads catch up on demand; this timer keeps a long backlog from falling on one request.
PROJECT_SECONDS = 2


class ApiAuthenticator(Authenticator):
    open_paths = frozenset({"/", "/healthz", "/readyz", "/openapi.json", *reference.PATHS})
    upload_path = "/v1/documents"


def create_api(service: Service, *, with_engine: bool = True) -> FastAPI:
    subscription = EventSubscription(service.ledger)
    destinations = read_destinations(service.settings)
    metrics = Metrics(service, [destination.name for destination in destinations])

    async def project() -> None:
        await asyncio.to_thread(catch_up, service.ledger)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with subscription.listening(metrics.count_event):
            # Webhooks start first, so that a new destination gets this server's first outcome.
            async with (
                deliver_webhooks(service.ledger, destinations),
                run_periodically(project, PROJECT_SECONDS),
                service.background_tasks(subscription, with_engine=with_engine),
            ):
                yield

    api = Api(
        title="onrecord",
        version=version("onrecord"),
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=problems.OPENAPI_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.server = ServerState(service, subscription, with_engine, metrics)
    for module in (ingestion, search, documents, review, retention, audit, proofs, catalog):
        api.include_router(module.router)
    api.include_router(upgrades.router)
    api.include_router(heads.router)
    api.include_router(intake.router)
    api.include_router(attesters.router)
    api.include_router(health.router)
    api.include_router(reference.router)
    problems.install(api)
    api.add_middleware(ApiAuthenticator, ledger=service.ledger)
    return api
