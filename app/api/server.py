"""Assembles the API, and runs the background work beside it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI

from app.api.openapi import Api
from app.api.routes import (
    attesters,
    audit,
    catalog,
    heads,
    health,
    proofs,
    reads,
    reference,
    upgrades,
)
from app.api.routes.documents import (
    contents,
    ingestion,
    intake,
    reported,
    retention,
    review,
    schedules,
    search,
)
from app.hosting import Host
from app.http import problems
from app.http.auth.access import ServerState
from app.http.auth.authenticator import Authenticator
from app.http.limits import UploadBudget
from app.http.metrics import Metrics
from app.http.verification import verifying_on_schedule
from app.periodic import run_periodically
from app.state.subscription import EventSubscription
from app.webhooks.destinations import read_destinations
from app.webhooks.sender import deliver_webhooks
from app.wiring import Service
from projections.runner import catch_up

DESCRIPTION = """Send documents, read what was concluded, and ask why.

All but the health checks need a key: `onrecord keys create --role admin`, then press Authorize.
"""
ROUTES = (
    ingestion, search, contents, review, retention, audit, proofs, catalog, upgrades, heads,
    intake, reported, schedules, attesters, reads, health, reference,
)  # fmt: skip
# Reads catch up on demand; this timer keeps a long backlog from falling on one request.
PROJECT_SECONDS = 2


class ApiAuthenticator(Authenticator):
    open_paths = frozenset({"/", "/healthz", "/readyz", "/openapi.json", *reference.PATHS})
    upload_paths = frozenset({"/v1/documents", reported.UPLOAD_PATH})


def _server_state(service: Service, with_engine: bool, budget: UploadBudget) -> ServerState:
    metrics = Metrics(service, [each.name for each in read_destinations(service.settings)])
    return ServerState(service, EventSubscription(service.ledger), with_engine, metrics, budget)


@contextlib.asynccontextmanager
async def _background_tasks(server: ServerState) -> AsyncIterator[None]:
    """What a server does for one workspace, besides answering requests."""
    service, subscription = server.service, server.subscription

    async def project() -> None:
        await asyncio.to_thread(catch_up, service.ledger)

    with subscription.listening(server.metrics.count_event):
        # Webhooks start first, so that a new destination gets this server's first outcome.
        async with (
            deliver_webhooks(service.ledger, read_destinations(service.settings)),
            run_periodically(project, PROJECT_SECONDS),
            verifying_on_schedule(server),
            service.background_tasks(subscription, with_engine=server.has_engine),
        ):
            try:
                yield
            finally:
                server.stopping.set()


def create_api(service: Service, *, with_engine: bool = True) -> FastAPI:
    prepare = partial(_server_state, with_engine=with_engine, budget=UploadBudget())
    host = Host(prepare(service), prepare, _background_tasks)
    api = Api(
        title="onrecord",
        version=version("onrecord"),
        description=DESCRIPTION,
        lifespan=lambda _: host.running(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=problems.OPENAPI_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.host = host
    for module in ROUTES:
        api.include_router(module.router)
    problems.install(api)
    api.add_middleware(ApiAuthenticator)
    return api
