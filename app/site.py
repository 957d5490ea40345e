"""The ASGI application of `onrecord serve`: the console and the API, on uvicorn."""

import asyncio
import socket

import uvicorn
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from app.api.server import create_api
from app.console.server import create_console
from app.hosting import Host
from app.http import limits
from app.http.auth.access import ServerState
from app.http.prefix import PathPrefix
from app.wiring import Service

# How long requests in progress get at shutdown. Unfinished extractions stay on record as pending.
SHUTDOWN_SECONDS = 5


class TimeoutProtocol(H11Protocol):
    """Adds the timeouts that uvicorn lacks: for slow headers, and the rest of a refused body."""

    _deadline: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        # Not closed at once: a caller who is still sending would never read the refusal.
        self._expect_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _expect_request(self) -> None:
        self._deadline = self.loop.call_later(limits.GRACE_SECONDS, self._close_unless_busy)

    def _close_unless_busy(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class Site:
    """Dispatches by path to two applications, so that cookie handling never sees /v1."""

    def __init__(self, service: Service, *, with_engine: bool = True) -> None:
        self._api = create_api(service, with_engine=with_engine)
        self.host: Host[ServerState] = self._api.state.host
        self._console = create_console(self.host)
        self._app = PathPrefix(self._dispatch, service.settings.path_prefix)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        is_console = path in ("/", "/console") or path.startswith("/console/")
        await (self._console if is_console else self._api)(scope, receive, send)

    def run(self, listener: socket.socket) -> None:
        """Serves until a signal. Callers who wait for an outcome are then told it is pending."""
        self.http_server().run([listener])

    def http_server(self) -> uvicorn.Server:
        host = self.host

        class Uvicorn(uvicorn.Server):
            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                for server in host.workspaces.values():
                    server.stopping.set()
                await super().shutdown(sockets)

        config = uvicorn.Config(
            self,
            http=TimeoutProtocol,
            ws="none",
            lifespan="on",
            access_log=False,
            server_header=False,
            log_config=None,
            log_level="warning",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        return Uvicorn(config)
