"""Console middleware: session authentication, security headers and the CSRF check."""

import secrets
from collections.abc import Mapping
from http import HTTPStatus
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from app.console import sessions
from app.console.assets import ASSETS
from app.console.rendering import render
from app.http.auth.access import PERMISSIONS, server_of
from app.http.auth.authenticator import Authenticator
from app.http.auth.workspaces import host_of
from app.http.problems import Problem
from app.records.catalog.principals import Caller
from app.workspaces.credentials import workspace_of
from ledger.store.ledger import DEFAULT_WORKSPACE
from onrecord.errors import Code, RefusalError

# Before there is a session, the sign-in form's token is kept in this cookie.
SIGN_IN_COOKIE = "onrecord_sign_in"
SIGN_ON = "/console/sign-on"
CALLBACK = f"{SIGN_ON}/callback"
# Each cell of a list is a field. The limit on a body's size is what bounds them.
MAX_FORM_FIELDS = 100_000
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class SessionAuthenticator(Authenticator):
    open_paths = frozenset({"/", SIGN_ON, CALLBACK, *(asset.path for asset in ASSETS.values())})
    via = "console"
    upload_paths = frozenset({"/console/documents"})
    default_headers: Mapping[str, str] = {
        **Authenticator.default_headers,
        "Content-Security-Policy": POLICY,
        # A copy in a browser's cache would outlive both the session and an erasure.
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
    }

    def name_workspace(self, request: Request) -> str:
        name = workspace_of(request.cookies.get(sessions.COOKIE, ""))
        # A workspace that cannot be opened must not stop anyone from signing in to another.
        is_needed = request.scope["path"] not in self.open_paths
        return name if is_needed or name in host_of(request).workspaces else DEFAULT_WORKSPACE

    async def identify(self, request: Request) -> Caller:
        service, token = server_of(request).service, request.cookies.get(sessions.COOKIE, "")
        if not (session := await run_in_threadpool(sessions.find, service, token)):
            raise RefusalError(Code.UNAUTHORIZED, "Your session has ended. Sign in again.")
        request.scope.update(session=session, caller=session.caller)
        request.scope["may"] = {
            name for name, roles in PERMISSIONS.items() if set(roles) & set(session.caller.roles)
        }
        # Drop empty parameters: a browser submits a form's blank inputs too.
        request.scope["query_string"] = urlencode(parse_qsl(request.url.query)).encode()
        return session.caller

    def refuse(self, request: Request, problem: Response) -> Response:
        """Renders the error as a page for a browser, and leaves it as JSON for a script."""
        if "text/html" not in request.headers.get("accept", ""):
            return problem
        if problem.status_code == HTTPStatus.UNAUTHORIZED and request.method == "GET":
            here = f"{request.url.path}?{request.url.query}".removesuffix("?")
            return RedirectResponse(f"/?{urlencode({'next': here})}", HTTPStatus.SEE_OTHER)
        found = Problem.model_validate_json(bytes(problem.body))
        return render(request, "problem.html", problem.status_code, problem=found)


async def _form(request: Request) -> FormData:
    return await request.form(max_files=0, max_fields=MAX_FORM_FIELDS)


FormDep = Annotated[FormData, Depends(_form)]


async def require_csrf_token(request: Request) -> None:
    """Refuses cross-site requests that change something. Every route depends on this."""
    if request.method in ("GET", "HEAD"):
        return
    session = request.scope.get("session")
    expected = session.csrf if session else request.cookies.get(SIGN_IN_COOKIE, "")
    given = request.headers.get("x-csrf-token", "")
    # Looking for the token in an upload would put all of it in memory.
    if not given and request.scope["path"] not in SessionAuthenticator.upload_paths:
        given = str((await _form(request)).get("csrf", ""))
    # A site on another port or subdomain can plant a cookie, but cannot forge this header.
    is_same_origin = request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    if not (is_same_origin and expected and secrets.compare_digest(ascii(given), ascii(expected))):
        raise RefusalError(
            Code.FORBIDDEN,
            "This form is out of date, or came from another site. Load the page again.",
        )
