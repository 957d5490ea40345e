"""Assembles the console."""

from fastapi import Depends, FastAPI

from app.console import assets
from app.console.authenticator import SessionAuthenticator, require_csrf_token
from app.console.pages import (
    documents,
    duplicates,
    explanation,
    intake,
    ledger,
    packs,
    review,
    sign_in,
    workspaces,
)
from app.console.pages.extractors import accuracy, editor, overview, versions
from app.hosting import Host
from app.http import problems
from app.http.auth.access import ServerState


def create_console(host: Host[ServerState]) -> FastAPI:
    console = FastAPI(openapi_url=None, dependencies=[Depends(require_csrf_token)])
    console.state.host = host
    # The OpenAPI description is not served, but the check for unknown parameters reads it.
    for module in (
        assets,
        sign_in,
        workspaces,
        documents,
        explanation,
        review,
        intake,
        duplicates,
        ledger,
        packs,
    ):
        console.include_router(module.router)
    for module in (overview, editor, accuracy, versions):
        console.include_router(module.router)
    problems.install(console)
    console.add_middleware(SessionAuthenticator)
    return console
