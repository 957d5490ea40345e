"""Middleware for every request: request id, authentication, body limits and the access log."""

import asyncio
import re
import time
from collections.abc import Mapping
from http import HTTPStatus

import structlog
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from app.http import limits
from app.http.auth.access import ServerState, server_of
from app.http.auth.reads import recording_reads
from app.http.auth.workspaces import HEADER, enter_workspace, require_named
from app.http.problems import as_problem, problem
from app.logs import describe_exception
from app.reading.limits import MAX_FILE_BYTES
from app.records.append import new_id
from app.records.catalog.people import admit
from app.records.catalog.principals import Caller, require_key
from app.records.reads import Via
from app.workspaces.credentials import KEY_PREFIX, workspace_of_key
from ledger.store.ledger import DEFAULT_WORKSPACE
from onrecord.errors import Code, RefusalError

log = structlog.get_logger()

# Polled every few seconds, so only their failures are logged.
QUIET_PATHS = frozenset({"/healthz", "/readyz", "/metrics"})
REQUEST_ID = "X-Request-Id"
PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
# Redacted from logs, because a caller may put the key in a path in place of its id.
API_KEY = re.compile(r"onr_[\w.-]+")
# nginx's status for a client that disconnected before any response.
CLIENT_CLOSED = 499
INTERNAL_ERROR_DETAIL = (
    "onrecord has a fault, which is in its log under this request's id. Please report it."
)
SHUTDOWN_DETAIL = (
    "The server stopped before it could answer. Try again, with the same Idempotency-Key."
)


class Authenticator:
    """Authenticates by API key or bearer token. The console overrides the public methods."""

    # Every other path needs a key, so that a new route cannot be left open by mistake.
    open_paths: frozenset[str]
    upload_paths: frozenset[str]
    via: Via = "api"
    default_headers: Mapping[str, str] = {"X-Content-Type-Options": "nosniff"}

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, started = Request(scope), time.monotonic()
        given = request.headers.get(REQUEST_ID, "")
        request_id = given if PLAIN_ID.fullmatch(given) else new_id("req")
        with bound_contextvars(request_id=request_id, workspace=DEFAULT_WORKSPACE):
            status = await self._handle(request, request_id, receive, send)
            _record_request(scope, status, time.monotonic() - started)

    async def _handle(self, request: Request, request_id: str, receive: Receive, send: Send) -> int:
        scope, status = request.scope, CLIENT_CLOSED

        async def respond(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = int(message["status"])
                headers = MutableHeaders(scope=message)
                for name, value in {**self.default_headers, REQUEST_ID: request_id}.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await enter_workspace(request, self.name_workspace(request))
            if scope["path"] not in self.open_paths:
                scope["caller"] = await self.identify(request)
            with recording_reads(request, self.via, respond) as record_and_respond:
                await self._app(scope, self._limit_body(request, receive), record_and_respond)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # uvicorn cancels what outlasts its shutdown, and would answer with a bare 500.
            if status != CLIENT_CLOSED or not server_of(request).stopping.is_set():
                raise
            response = problem(Code.NOT_READY, SHUTDOWN_DETAIL)
            await self.refuse(request, response)(scope, receive, respond)
        except Exception as error:
            response = as_problem(error) or problem(Code.INTERNAL_ERROR, INTERNAL_ERROR_DETAIL)
            is_server_error = response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR
            if is_server_error and not isinstance(error, RefusalError):
                log.error("request failed", **describe_exception(error))
            if status == CLIENT_CLOSED:
                await self.refuse(request, response)(scope, receive, respond)
        return status

    def _limit_body(self, request: Request, receive: Receive) -> Receive:
        path, headers = request.scope["path"], request.headers
        if path in self.upload_paths:
            return limits.limit_body(receive, headers, MAX_FILE_BYTES, limits.MAX_BODY_BYTES)
        limit = limits.MAX_ANONYMOUS_BYTES if path in self.open_paths else limits.MAX_BODY_BYTES
        return limits.limit_body(receive, headers, limit)

    def refuse(self, request: Request, problem: Response) -> Response:
        return problem

    def name_workspace(self, request: Request) -> str:
        """A key alone selects its workspace."""
        key = request.headers.get("authorization", "").partition(" ")[2].strip()
        if request.scope["path"] in self.open_paths or not key:
            return DEFAULT_WORKSPACE
        if key.startswith(KEY_PREFIX):
            return workspace_of_key(key)
        return request.headers.get(HEADER, DEFAULT_WORKSPACE)

    async def identify(self, request: Request) -> Caller:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not key.strip():
            raise RefusalError(
                Code.UNAUTHORIZED,
                "Send 'Authorization: Bearer KEY'. `onrecord keys create --role ROLE` makes a key.",
            )
        server, key = server_of(request), key.strip()
        if server.service.settings.oidc_audience and not key.startswith(KEY_PREFIX):
            require_named(request, server)
            return await _identify_by_token(server, key)
        return await run_in_threadpool(require_key, server.service.ledger, key)


async def _identify_by_token(server: ServerState, token: str) -> Caller:
    person = await server.sign_on.verify_bearer(token)
    roles = server.service.settings.roles_of(person.groups)
    if not roles or server.admitted.get(person.id) != token:
        await run_in_threadpool(admit, server.service.ledger, person, roles)
        server.admitted[person.id] = token
    return Caller(person.id, roles)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    server = server_of(Request(scope))
    method, path, route = scope["method"], scope["path"], scope.get("route")
    server.metrics.count_request(method, route.path if route else None, status, seconds)
    if status != HTTPStatus.OK or path not in QUIET_PATHS:
        # The query is left out: it may hold a reference or a value.
        path = API_KEY.sub("onr_...", path)
        log.info("request", method=method, path=path, status=status, ms=round(seconds * 1000))
