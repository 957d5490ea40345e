"""Sends a request, repeats it while that may help, and turns a problem into an exception."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from onrecord.errors import Code

# 502 and 504 are a proxy's, while the server behind it restarts.
RETRIED_STATUSES = frozenset({408, 429, 502, 503, 504})
# A longer pause is the caller's decision, so the error is raised instead.
MAX_RETRY_AFTER_SECONDS = 300
_backoff = wait_exponential(multiplier=0.5, max=30) + wait_random(0, 0.5)


class ClientError(Exception):
    """A refusal by the server, a failure to reach it, or values that do not fit a class."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = str(code)
        """Stable, for programs to branch on. A later server may send new ones."""
        self.detail = detail
        self.status = status
        """The HTTP status, if there was a response."""
        self.request_id: str | None = None
        self.retry_after: float | None = None
        """The seconds that the server asked to wait."""

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class Transport:
    def __init__(self, http: httpx2.Client, url: str, key: str, retries: int) -> None:
        self._http, self._url, self._retries = http, url.rstrip("/"), retries
        self._authorization = {"Authorization": f"Bearer {key.strip()}"}

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        **body: Any,
    ) -> Any:
        """Returns the response's JSON. The request must be one that is safe to repeat."""
        params = {name: value for name, value in (query or {}).items() if value is not None}
        retrying = Retrying(
            retry=retry_if_exception(_is_retryable),
            wait=_pause,
            sleep=time.sleep,
            stop=stop_after_attempt(self._retries + 1),
            reraise=True,
        )
        headers = {**self._authorization, **(headers or {})}
        return retrying(self._send, method, path, params=params, headers=headers, **body)

    def _send(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self._http.request(method, self._url + path, **options)
        except (httpx2.UnsupportedProtocol, httpx2.InvalidURL, httpx2.LocalProtocolError):
            # The library's own message may quote the key.
            detail = "The URL needs http:// or https://, and a key has no control characters."
            raise ClientError(Code.USAGE, detail) from None
        except httpx2.TransportError as error:
            detail = f"{self._url} did not answer: {error or type(error).__name__}"
            raise ClientError(Code.SERVER_UNAVAILABLE, detail) from error
        if response.is_success and _media_type(response) == "application/json":
            return response.json()
        raise _error_of(response)


def _media_type(response: httpx2.Response) -> str:
    """A proxy may add a charset."""
    content_type: str = response.headers.get("Content-Type", "")
    return content_type.partition(";")[0].strip()


def _error_of(response: httpx2.Response) -> ClientError:
    status = response.status_code
    if _media_type(response) == "application/problem+json":
        problem = response.json()
        error = ClientError(problem.get("code", "unknown"), problem.get("detail", ""), status)
    else:
        detail = f"The answer, {status}, is not onrecord's. Check the URL, and any proxy."
        error = ClientError(Code.SERVER_UNAVAILABLE, detail, status)
    error.request_id = response.headers.get("X-Request-Id")
    error.retry_after = _seconds(response.headers.get("Retry-After", ""))
    return error


def _seconds(retry_after: str) -> float | None:
    """RFC 9110 allows a number of seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max(0.0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return None


def _is_retryable(error: BaseException) -> bool:
    if not isinstance(error, ClientError):
        return False
    if error.status is None:
        return error.code == Code.SERVER_UNAVAILABLE
    return error.status in RETRIED_STATUSES and (error.retry_after or 0) <= MAX_RETRY_AFTER_SECONDS


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, ClientError) else None
    return max(asked or 0, _backoff(state))
