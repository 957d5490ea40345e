"""FastAPI dependencies: the server's state, and the caller after a role check."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer

from app.hosting import Workspace
from app.http.auth.sign_on import SignOn
from app.http.limits import UploadBudget
from app.http.metrics import Metrics
from app.records.catalog.principals import Caller
from app.state.record import load_document
from app.wiring import Service
from ledger.format.events import Role
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document

# The authenticator has already checked the key. This only adds the scheme to OpenAPI.
BEARER = Depends(
    HTTPBearer(scheme_name="key", auto_error=False, description="From `onrecord keys create`.")
)
# The roles that hold each permission, for both route guards and console buttons.
PERMISSIONS: dict[str, tuple[Role, ...]] = {
    "write": ("writer", "admin"),
    "review": ("reviewer", "admin"),
    "audit": ("auditor", "admin"),
    "administer": ("admin",),
}
SEE_WITHDRAWN = PERMISSIONS["audit"]


@dataclass(frozen=True)
class ServerState(Workspace):
    has_engine: bool
    metrics: Metrics
    upload_budget: UploadBudget
    """The one that all workspaces share."""
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when a shutdown begins, so that requests stop waiting and are answered."""
    admitted: dict[str, str] = field(default_factory=dict)
    """The last bearer token of each person. Only a new one is compared with the record."""

    @cached_property
    def sign_on(self) -> SignOn:
        return SignOn(self.service.settings)


def server_of(request: Request) -> ServerState:
    """The state of the request's workspace, or of `default` if none has been selected."""
    server: ServerState = request.scope.get("workspace") or request.app.state.host.default
    return server


async def _server(request: Request) -> ServerState:
    return server_of(request)


async def _service(request: Request) -> Service:
    return server_of(request).service


def _require_role(*roles: Role) -> Callable[..., Awaitable[Caller]]:
    async def check(request: Request, _: object = BEARER) -> Caller:
        caller: Caller = request.scope["caller"]
        if not any(role in roles for role in caller.roles):
            raise RefusalError(
                Code.FORBIDDEN,
                f"This needs the role {' or '.join(roles)}; yours is {' and '.join(caller.roles)}.",
            )
        _refuse_ignored_parameters(request)
        return caller

    return check


def _refuse_ignored_parameters(request: Request) -> None:
    """Refuses unknown and repeated query parameters, which FastAPI would silently ignore."""
    if not request.query_params:
        return
    paths = request.app.openapi()["paths"]
    operation = paths.get(request.scope["route"].path, {}).get(request.method.lower())
    if operation is None:
        return
    parameters = operation.get("parameters", ())
    known = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise RefusalError(
                Code.INVALID_REQUEST, f"There is no parameter {name!r} here. It takes: {takes}."
            )
        is_list = any("items" in each for each in known[name].get("anyOf", [known[name]]))
        if not is_list and len(request.query_params.getlist(name)) > 1:
            raise RefusalError(Code.INVALID_REQUEST, f"Give the parameter {name!r} only once.")


ServerDep = Annotated[ServerState, Depends(_server)]
ServiceDep = Annotated[Service, Depends(_service)]

AnyRole = Annotated[Caller, Depends(_require_role("writer", "reviewer", "auditor", "admin"))]
Writer = Annotated[Caller, Depends(_require_role(*PERMISSIONS["write"]))]
Reviewer = Annotated[Caller, Depends(_require_role(*PERMISSIONS["review"]))]
Decider = Annotated[Caller, Depends(_require_role("writer", "reviewer", "admin"))]
Auditor = Annotated[Caller, Depends(_require_role(*PERMISSIONS["audit"]))]
Admin = Annotated[Caller, Depends(_require_role(*PERMISSIONS["administer"]))]

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Repeating a request with the same key gives the first one's result.",
    ),
]


def _visible_document(document_id: str, service: ServiceDep, caller: AnyRole) -> Document:
    document = load_document(service.ledger, document_id)
    if document.state == "withdrawn" and caller.role not in SEE_WITHDRAWN:
        raise RefusalError(Code.WITHDRAWN, f"{document_id} has been withdrawn.")
    return document


VisibleDocument = Annotated[Document, Depends(_visible_document)]
