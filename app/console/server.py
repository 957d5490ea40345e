"""Assembles the console."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.console import assets
from app.console.authenticator import SessionAuthenticator, require_own_form
from app.console.pages import documents, explanation, ledger, review, sign_in
from app.console.sessions import Sessions
from app.http.access import Server


def create_console(server: Server) -> FastAPI:
    console = FastAPI(openapi_url=None, dependencies=[Depends(require_own_form)])
    console.state.server = server
    console.state.sessions = Sessions(server.service.ledger)
    # The routes' description is never served, but it is what refuses a misspelt parameter.
    for area in (assets, sign_in, documents, explanation, review, ledger):
        console.include_router(area.router)
    for kind in (HTTPException, RequestValidationError):
        console.add_exception_handler(kind, _leave_to_the_gate)
    console.add_middleware(SessionAuthenticator, ledger=server.service.ledger)
    return console


def _leave_to_the_gate(_: Request, error: Exception) -> Response:
    raise error
