"""Serves the application under a path prefix, whether or not the proxy strips it."""

import re
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_prefix = ContextVar("prefix", default="")
_COOKIE_PATH = re.compile(rb"; Path=/(?=;|$)")


def public_path(path: str) -> str:
    """The path by which a browser reaches one of the application's own."""
    return _prefix.get() + path if path.startswith("/") else path


class PathPrefix:
    """Routes see paths without the prefix. `Location` and cookies leave with it."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def respond(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [(k, self._rewrite(k, v)) for k, v in message["headers"]]
            await send(message)

        if scope["type"] != "http" or not self._prefix:
            await self._app(scope, receive, send)
            return
        path = scope["path"]
        if f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix) or "/"
        token = _prefix.set(self._prefix)
        try:
            # From `root_path`, FastAPI names the server in the OpenAPI description.
            await self._app({**scope, "path": path, "root_path": self._prefix}, receive, respond)
        finally:
            _prefix.reset(token)

    def _rewrite(self, header: bytes, value: bytes) -> bytes:
        prefix = self._prefix.encode()
        if header == b"location" and value.startswith(b"/"):
            return prefix + value
        # Other applications on the host are not sent the session.
        return _COOKIE_PATH.sub(b"; Path=" + prefix, value) if header == b"set-cookie" else value
