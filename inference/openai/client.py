"""The HTTP client of one server: credentials, time-outs and retries.

The retry loop is hand-written because every attempt goes on record and Retry-After sets the pause.
With tenacity both need callbacks, and the method's body grows from 9 lines to 13.
"""

import base64
import random
import re
import time
from asyncio import sleep, timeout
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from inference.engine import Exchange
from inference.errors import InferenceError
from inference.runtime.event_loop import milliseconds_since
from onrecord.errors import Code

TRIES = 6
FIRST_PAUSE_SECONDS = 1.0
"""Doubles with each try, so that six of them outlast a restart of half a minute."""
LONGEST_PAUSE_SECONDS = 60.0
CONNECT_SECONDS = 10.0
MAX_TIMEOUTS = 2
"""One reply can be lost on its way. More tries would only keep the slot from other calls."""
TIMED_OUT = "it did not answer in time"
MAX_RESPONSE_BYTES = 64 << 20
SHORTEST_KEY = 8
"""A shorter credential, such as `test`, cannot be told from a word of a good answer."""
REDACTED = "[credential]"


class Client:
    def __init__(self, url: str, key: str | None, reply_seconds: float) -> None:
        address = _parse_url(url)
        self.host = address.netloc.decode()
        """The only part of the URL that may be shown or stored."""
        self._base = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._reply_seconds = reply_seconds
        self._overdue: set[object] = set()
        headers = {"Content-Type": "application/json"}
        if key and address.userinfo:
            raise _bad_url("holds a credential, and so does ONRECORD_ENGINE_KEY. Give only one")
        if address.userinfo:
            key = base64.b64encode(f"{address.username}:{address.password}".encode()).decode()
        if key:
            if not re.fullmatch("[!-~]+", key):
                raise InferenceError(
                    Code.BAD_OPTIONS, "ONRECORD_ENGINE_KEY may hold only ASCII, and no white space."
                )
            headers["Authorization"] = f"{'Basic' if address.userinfo else 'Bearer'} {key}"
        self._secrets = [each for each in (key, address.password or address.username) if each]
        timeouts = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        limits = httpx2.Limits(max_connections=None)
        self._http = httpx2.AsyncClient(
            headers=headers, timeout=timeouts, limits=limits, follow_redirects=False
        )

    async def send(
        self, path: str, body: str | None = None, *, tries: int = TRIES
    ) -> list[Exchange]:
        """Sends a request with retries, and returns every attempt. Only the last can succeed."""
        exchanges, num_timeouts, call = [], 0, object()
        try:
            while True:
                exchange, retry_after = await self._attempt(path, body)
                exchanges.append(exchange)
                if exchange.problem == TIMED_OUT:
                    num_timeouts += 1
                    self._overdue.add(call)
                elif body is not None and not exchange.problem:
                    self._overdue.clear()
                is_last = len(exchanges) == tries or num_timeouts == MAX_TIMEOUTS
                if is_last or not is_retryable(exchange):
                    return exchanges
                # The jitter keeps a batch that failed together from coming back together.
                pause = FIRST_PAUSE_SECONDS * 2 ** (len(exchanges) - 1) * random.uniform(0.75, 1.25)
                await sleep(min(max(pause, retry_after), LONGEST_PAUSE_SECONDS))
        finally:
            self._overdue.discard(call)

    @property
    def is_hung(self) -> bool:
        """Whether a call is being tried again after a timeout, with none answered since."""
        return bool(self._overdue)

    async def is_reachable(self) -> bool:
        """Asks for the list of models, which costs no tokens. A refusal too shows a live server."""
        with suppress(TimeoutError):
            async with timeout(CONNECT_SECONDS):
                exchange, _ = await self._attempt("/models", None)
                return exchange.status not in (None, 502, 503, 504)
        return False

    async def close(self) -> None:
        await self._http.aclose()

    async def _attempt(self, path: str, body: str | None) -> tuple[Exchange, float]:
        """Makes one attempt. Returns it with the server's Retry-After, in seconds."""
        start, status, content, retry_after = time.monotonic(), None, bytearray(), 0.0
        method = "GET" if body is None else "POST"
        try:
            async with (
                timeout(self._reply_seconds),
                self._http.stream(method, self._base + path, content=body) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        break
            status = response.status_code
            retry_after = _parse_retry_after(response.headers.get("Retry-After"))
            problem = None if status == 200 else f"it answered with the status {status}"
            if len(content) > MAX_RESPONSE_BYTES:
                problem, content = f"its response exceeds {MAX_RESPONSE_BYTES} bytes", bytearray()
        except TimeoutError:
            problem = TIMED_OUT
        except httpx2.HTTPError as error:
            cause = _redact(str(error) or type(error).__name__, self._secrets)
            problem = f"the connection failed ({cause})"
        secrets = [each for each in self._secrets if problem or len(each) >= SHORTEST_KEY]
        # A refusal of a key may quote a part of it, which no search would find.
        text = "" if status == 401 else _redact(content.decode(errors="backslashreplace"), secrets)
        took = milliseconds_since(start)
        return Exchange(status=status, response=text, problem=problem, running_ms=took), retry_after


def is_retryable(exchange: Exchange) -> bool:
    """Whether the failure is transient."""
    return exchange.status is None or exchange.status in (408, 429) or exchange.status >= 500


def _parse_url(url: str) -> httpx2.URL:
    try:
        address = httpx2.URL(url.strip())
    except (httpx2.InvalidURL, ValueError):
        address = httpx2.URL()
    if address.scheme not in ("http", "https") or not address.host or "@" in address.path:
        raise _bad_url("is not a URL of the form http://HOST:PORT/v1")
    if not 0 < (address.port or 80) < 65536:
        raise _bad_url("has a port that is not between 1 and 65535")
    if "api-version" in address.params:
        raise _bad_url(
            "has Azure's api-version. Use its v1 address, https://RESOURCE.openai.azure.com"
            "/openai/v1, and give the deployment's name in ONRECORD_MODEL"
        )
    if address.query or address.fragment:
        raise _bad_url("has a query or a fragment. Give a key in ONRECORD_ENGINE_KEY")
    return address


def _bad_url(problem: str) -> InferenceError:
    return InferenceError(Code.BAD_OPTIONS, f"ONRECORD_ENGINE_URL {problem}.")


def _redact(text: str, secrets: Sequence[str]) -> str:
    """Redacts each secret, also where it is JSON-escaped or percent-encoded."""
    for secret in secrets:
        encodings = (rf"(?:\\?{re.escape(c)}|(?i:\\u{ord(c):04x}|%{ord(c):02x}))" for c in secret)
        text = re.sub("".join(encodings), REDACTED, text)
    return text


def _parse_retry_after(retry_after: str | None) -> float:
    """RFC 9110, section 10.2.3: a number of seconds, or a date."""
    with suppress(ValueError, TypeError):
        return float(retry_after or 0)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after or "") - datetime.now(UTC)).total_seconds()
    return 0.0
