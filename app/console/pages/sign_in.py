"""Routes that start and end a session."""

import contextlib
import secrets
from http import HTTPStatus
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from app.console import sessions
from app.console.authenticator import CALLBACK, SIGN_IN_COOKIE, SIGN_ON, FormDep
from app.console.cookies import KEPT_PREFIX, kept_sessions, set_cookie
from app.console.rendering import redirect, render, url
from app.console.sessions import COOKIE, new_token
from app.http.auth.access import ServerDep, ServiceDep, server_of
from app.http.auth.sign_on import Attempt
from app.http.auth.workspaces import ALL_OPENED, find_workspace, host_of
from app.records.catalog.people import Person
from app.wiring import Service
from app.workspaces.credentials import workspace_of_key
from onrecord.errors import Code, RefusalError

HOME = "/console/documents"
# Holds the `Attempt` while the browser is at the identity provider.
ATTEMPT_COOKIE = "onrecord_sign_on"

router = APIRouter()


@router.get("/")
def sign_in_page(request: Request, service: ServiceDep, next: str = HOME) -> Response:
    if sessions.find(service, request.cookies.get(COOKIE, "")):
        return redirect(_safe_redirect_path(next))
    return _render_form(request, next)


@router.post("/")
async def sign_in(request: Request, form: FormDep) -> Response:
    next_, key = str(form.get("next", HOME)), str(form.get("key", "")).strip()
    try:
        server = await find_workspace(request, workspace_of_key(key))
        token = await run_in_threadpool(sessions.start_for_key, server.service, key)
    except RefusalError as refusal:
        return _render_form(request, next_, refusal.detail)
    return await run_in_threadpool(_enter, request, token, next_)


@router.get(SIGN_ON)
async def begin_sign_on(request: Request, server: ServerDep, next: str = HOME) -> Response:
    settings = server.service.settings
    if not settings.oidc_client_id:
        return _render_form(request, next, "This server has no identity provider. Use a key.")
    callback = settings.oidc_redirect_url or str(request.url.replace(path=url(CALLBACK), query=""))
    try:
        address, attempt = await server.sign_on.begin(callback, next)
    except RefusalError as refusal:
        return _render_form(request, next, refusal.detail)
    return set_cookie(request, redirect(address), ATTEMPT_COOKIE, urlencode(dict(attempt)))


@router.get(CALLBACK, dependencies=[ALL_OPENED])
async def finish_sign_on(request: Request, server: ServerDep) -> Response:
    next_, query = HOME, request.query_params
    try:
        attempt = _own_attempt(request)
        next_ = attempt.next
        if "error" in query:
            cause = query.get("error_description") or query["error"]
            raise RefusalError(Code.UNAUTHORIZED, f"The identity provider declined: {cause}")
        person = await server.sign_on.finish(attempt, query.get("code", ""))
        token = await run_in_threadpool(
            sessions.start_for_person, _first_workspace(request, person), person
        )
    except RefusalError as refusal:
        return _render_form(request, next_, refusal.detail)
    response = await run_in_threadpool(_enter, request, token, next_)
    response.delete_cookie(ATTEMPT_COOKIE)
    return response


def _first_workspace(request: Request, person: Person) -> Service:
    """The first that gives the person a role. With none, `default` says why they are refused."""
    services = [server.service for server in host_of(request).workspaces.values()]
    return next((each for each in services if each.settings.roles_of(person.groups)), services[0])


def _own_attempt(request: Request) -> Attempt:
    """The attempt that this browser began. Otherwise a link could sign it on as somebody else."""
    with contextlib.suppress(ValidationError):
        attempt = Attempt(**dict(parse_qsl(request.cookies.get(ATTEMPT_COOKIE, ""))))
        given = request.query_params.get("state", "")
        is_own = secrets.compare_digest(ascii(given), ascii(attempt.state))
        if is_own and server_of(request).service.settings.oidc_client_id:
            return attempt
    raise RefusalError(
        Code.UNAUTHORIZED, "This sign-on is over, or began in another browser or tab. Try again."
    )


def _enter(request: Request, token: str, next_: str) -> Response:
    response = _end_sessions(request, redirect(_safe_redirect_path(next_)))
    return set_cookie(request, response, COOKIE, token)


def _end_sessions(request: Request, response: Response) -> Response:
    """Ends those of every workspace, since somebody else may use this browser next."""
    sessions.end(server_of(request).service, request.cookies.get(COOKIE, ""))
    for name, token in kept_sessions(request).items():
        if server := host_of(request).workspaces.get(name):
            sessions.end(server.service, token)
        response.delete_cookie(KEPT_PREFIX + name)
    return response


@router.post("/console/sign-out", dependencies=[ALL_OPENED])
def sign_out(request: Request) -> Response:
    response = _end_sessions(request, redirect("/"))
    response.delete_cookie(COOKIE)
    return response


@router.get("/console/token")
def get_token(request: Request) -> Response:
    """The current CSRF token, so that a form opened in an earlier session can still be sent."""
    return PlainTextResponse(request.scope["session"].csrf)


@router.get("/console")
def front_page() -> Response:
    return redirect(HOME)


def _render_form(request: Request, next_: str, error: str | None = None) -> Response:
    csrf = request.cookies.get(SIGN_IN_COOKIE) or new_token()
    status = HTTPStatus.FORBIDDEN if error else HTTPStatus.OK
    settings = server_of(request).service.settings
    shown = {"hours": settings.session_hours, "has_provider": bool(settings.oidc_client_id)}
    response = render(request, "sign_in.html", status, csrf=csrf, next=next_, error=error, **shown)
    return set_cookie(request, response, SIGN_IN_COOKIE, csrf)


def _safe_redirect_path(path: str) -> str:
    """Prevents an open redirect: only console paths are followed after sign-in."""
    return path if path.startswith("/console/") else HOME
