"""The page that switches between workspaces.

A person who signed on belongs to each workspace that gives one of their groups a role. Somebody
with keys signs in once to each, and the browser keeps those sessions in cookies of their own.
"""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.console import sessions
from app.console.authenticator import FormDep
from app.console.cookies import kept_sessions, set_session
from app.console.rendering import page, redirect
from app.console.sessions import COOKIE, Session
from app.http.auth.access import AnyRole, ServerState, ServiceDep, server_of
from app.http.auth.workspaces import ALL_OPENED, find_workspace, host_of
from app.workspaces.credentials import workspace_of_key
from ledger.format.events import Role
from onrecord.errors import Code, RefusalError

router = APIRouter(prefix="/console/workspaces", dependencies=[ALL_OPENED])


@router.get("")
def workspaces_page(request: Request, _: AnyRole) -> Response:
    return _render(request)


@router.post("")
async def switch_workspace(request: Request, service: ServiceDep, form: FormDep) -> Response:
    try:
        if key := str(form.get("key", "")).strip():
            server = await find_workspace(request, workspace_of_key(key))
            token = await run_in_threadpool(sessions.start_for_key, server.service, key)
        else:
            name = str(form.get("name", ""))
            server = await find_workspace(request, name)
            token = await run_in_threadpool(_enter, request, name, server)
    except RefusalError as refusal:
        return await run_in_threadpool(_render, request, refusal.detail)
    entered = await run_in_threadpool(sessions.find, server.service, token)
    # From one of a person's sessions, a new one can be started at any time.
    is_replaceable = request.scope["session"].person and entered and entered.person
    is_kept = server.service is not service and not is_replaceable
    if not is_kept:
        await run_in_threadpool(sessions.end, service, request.cookies[COOKIE])
    return set_session(request, redirect("/console/documents"), token, keep_present=is_kept)


def _enter(request: Request, name: str, server: ServerState) -> str:
    session: Session = request.scope["session"]
    if name == server.service.ledger.workspace:
        if sessions.find(server.service, token := kept_sessions(request).get(name, "")):
            return token
        if session.person:
            # It ends with the present one, or switching would put off the next sign-on for ever.
            return sessions.start_for_person(server.service, session.person, session.ends_at_ms)
    raise RefusalError(Code.FORBIDDEN, "You are not signed in to that workspace. Give its key.")


def _roles_in(request: Request, server: ServerState, kept: str) -> tuple[Role, ...]:
    if session := sessions.find(server.service, kept):
        return session.caller.roles
    person = request.scope["session"].person
    return server.service.settings.roles_of(person.groups) if person else ()


def _render(request: Request, error: str | None = None) -> Response:
    present = server_of(request).service.ledger.workspace
    tokens = {**kept_sessions(request), present: request.cookies[COOKIE]}
    found = {
        name: roles
        for name, server in host_of(request).workspaces.items()
        if (roles := _roles_in(request, server, tokens.get(name, "")))
    }
    status = HTTPStatus.FORBIDDEN if error else HTTPStatus.OK
    return page(request, "workspaces.html", status, found=found, present=present, error=error)
