"""The console's cookies: the present session, and those kept for other workspaces."""

from fastapi import Request, Response

from app.console.sessions import COOKIE
from app.http.auth.access import server_of
from app.workspaces.credentials import workspace_of
from app.workspaces.directory import NAME

KEPT_PREFIX = f"{COOKIE}."


def set_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    # Behind a proxy that ends TLS, the request's own address may show no sign of it.
    public = server_of(request).service.settings.oidc_redirect_url or ""
    addresses = (str(request.url), request.headers.get("origin", ""), public)
    is_tls = any(each.startswith("https:") for each in addresses)
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=is_tls)
    return response


def kept_sessions(request: Request) -> dict[str, str]:
    """Their tokens, by workspace."""
    return {
        workspace: token
        for name, token in request.cookies.items()
        if name.startswith(KEPT_PREFIX) and NAME.fullmatch(workspace := name[len(KEPT_PREFIX) :])
    }


def set_session(request: Request, response: Response, token: str, keep_present: bool) -> Response:
    if workspace_of(token) in kept_sessions(request):
        response.delete_cookie(KEPT_PREFIX + workspace_of(token))
    if keep_present:
        present = request.cookies[COOKIE]
        set_cookie(request, response, KEPT_PREFIX + workspace_of(present), present)
    return set_cookie(request, response, COOKIE, token)
