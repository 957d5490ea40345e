"""Routes that start and end a session."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from app.console.authenticator import SIGN_IN_COOKIE, FormDep
from app.console.rendering import redirect, render
from app.console.sessions import COOKIE, LIFETIME_HOURS, new_token
from onrecord.errors import RefusalError

HOME = "/console/documents"

router = APIRouter()


@router.get("/")
def sign_in_page(request: Request, next: str = HOME) -> Response:
    if request.app.state.sessions.find(request.cookies.get(COOKIE, "")):
        return redirect(_safe_redirect_path(next))
    return _render_form(request, next)


@router.post("/")
def sign_in(request: Request, form: FormDep) -> Response:
    sessions, next_ = request.app.state.sessions, str(form.get("next", HOME))
    try:
        token = sessions.start(str(form.get("key", "")).strip())
    except RefusalError as refusal:
        return _render_form(request, next_, refusal.detail)
    sessions.end(request.cookies.get(COOKIE, ""))
    return _with_cookie(request, redirect(_safe_redirect_path(next_)), COOKIE, token)


@router.post("/console/sign-out")
def sign_out(request: Request) -> Response:
    request.app.state.sessions.end(request.cookies[COOKIE])
    response = redirect("/")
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
    response = render(
        request, "sign_in.html", status, csrf=csrf, next=next_, error=error, hours=LIFETIME_HOURS
    )
    return _with_cookie(request, response, SIGN_IN_COOKIE, csrf)


def _safe_redirect_path(path: str) -> str:
    """Prevents an open redirect: only console paths are followed after sign-in."""
    return path if path.startswith("/console/") else HOME


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    # Behind a proxy that ends TLS, the browser's Origin may be the only sign of it.
    is_tls = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=is_tls)
    return response
