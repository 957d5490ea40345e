"""Selects a request's workspace, before its caller is authenticated there."""

from fastapi import Depends, Request
from structlog.contextvars import bind_contextvars

from app.hosting import Host
from app.http.auth.access import ServerState
from inference.runtime.fairness import Flow, current_flow
from ledger.store.ledger import DEFAULT_WORKSPACE
from onrecord.errors import Code, RefusalError

# Names the workspace for an identity provider's token, which cannot name one itself.
HEADER = "Onrecord-Workspace"


def host_of(request: Request) -> Host[ServerState]:
    host: Host[ServerState] = request.app.state.host
    return host


async def _wait_for_all(request: Request) -> None:
    await host_of(request).wait_for_all()


# For a route that goes through every workspace.
ALL_OPENED = Depends(_wait_for_all)


async def find_workspace(request: Request, name: str) -> ServerState:
    """Any other name gives `default`, where another workspace's credentials are unknown.

    So a refusal tells nobody which names exist, and a workspace that is moved to a server of its
    own keeps its keys.
    """
    return await host_of(request).find(name) or host_of(request).default


async def enter_workspace(request: Request, name: str) -> None:
    server = await find_workspace(request, name)
    request.scope["workspace"] = server
    found = server.service.ledger.workspace
    current_flow.set(Flow(tenant="" if found == DEFAULT_WORKSPACE else found))
    bind_contextvars(workspace=found)


def require_named(request: Request, server: ServerState) -> None:
    """A token may be good in `default` too, where a mistyped name must not lead."""
    if request.headers.get(HEADER, DEFAULT_WORKSPACE) != server.service.ledger.workspace:
        raise RefusalError(Code.FORBIDDEN, f"{HEADER} names no workspace in which you have a role.")
