"""What routes are given: the service, and a caller whose role allows the route."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from app.http.limits import Intake
from app.http.metrics import Metrics
from app.records.catalog.principals import Caller
from app.state.record import load_document
from app.state.subscription import EventSubscription
from app.wiring import Service
from ledger.format.events import Role
from onrecord.errors import Code, RefusalError
from projections.document import Document

# The gate has checked the key already. This puts the scheme on the OpenAPI page.
BEARER = Depends(
    HTTPBearer(scheme_name="key", auto_error=False, description="From `onrecord keys create`.")
)
# The routes' guards and the console's buttons both follow this.
MAY: dict[str, tuple[Role, ...]] = {
    "write": ("writer", "admin"),
    "review": ("reviewer", "admin"),
    "audit": ("auditor", "admin"),
    "administer": ("admin",),
}
SEE_WITHDRAWN = MAY["audit"]
# The query parameters that are lists.
REPEATABLE = frozenset({"value"})


@dataclass(frozen=True)
class Server:
    service: Service
    tail: EventSubscription
    has_engine: bool
    metrics: Metrics
    intake: Intake = field(default_factory=Intake)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when a shutdown begins, so that requests stop waiting and are answered."""


async def _server(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


async def _service(request: Request) -> Service:
    return (await _server(request)).service


def _allow(*roles: Role) -> Callable[..., Awaitable[Caller]]:
    async def check(request: Request, _: object = BEARER) -> Caller:
        caller: Caller = request.scope["caller"]
        if caller.role not in roles:
            raise RefusalError(
                Code.FORBIDDEN,
                f"This needs the role {' or '.join(roles)}; the key's is {caller.role}.",
            )
        _refuse_ignored_parameters(request)
        return caller

    return check


def _refuse_ignored_parameters(request: Request) -> None:
    """A misspelt or repeated one would otherwise give a confident answer to another question."""
    if not request.query_params:
        return
    paths = request.app.openapi()["paths"]
    operation = paths.get(request.scope["route"].path, {}).get(request.method.lower())
    if operation is None:
        return
    known = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise RefusalError(
                Code.INVALID_REQUEST, f"There is no parameter {name!r} here. It takes: {takes}."
            )
        if name not in REPEATABLE and len(request.query_params.getlist(name)) > 1:
            raise RefusalError(Code.INVALID_REQUEST, f"Give the parameter {name!r} only once.")


TheServer = Annotated[Server, Depends(_server)]
TheService = Annotated[Service, Depends(_service)]

Anyone = Annotated[Caller, Depends(_allow("writer", "reviewer", "auditor", "admin"))]
Writer = Annotated[Caller, Depends(_allow(*MAY["write"]))]
Reviewer = Annotated[Caller, Depends(_allow(*MAY["review"]))]
Decider = Annotated[Caller, Depends(_allow("writer", "reviewer", "admin"))]
Auditor = Annotated[Caller, Depends(_allow(*MAY["audit"]))]
Admin = Annotated[Caller, Depends(_allow(*MAY["administer"]))]

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Repeating a request with the same key gives the first one's result.",
    ),
]


def _visible(document_id: str, service: TheService, caller: Anyone) -> Document:
    document = load_document(service.ledger, document_id)
    if document.state == "withdrawn" and caller.role not in SEE_WITHDRAWN:
        raise RefusalError(Code.WITHDRAWN, f"{document_id} has been withdrawn.")
    return document


VisibleDocument = Annotated[Document, Depends(_visible)]
