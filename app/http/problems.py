"""Converts errors to RFC 9457 problem responses."""

import errno
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from structlog.contextvars import get_contextvars

from app.records.append import replace_surrogates
from ledger.format.value import Value
from onrecord.errors import Code, OnrecordError, RefusalError

MEDIA_TYPE = "application/problem+json"

HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
    # An engine on two cores finishes a few extractions in this time; a database restarts in less.
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "10"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
}


class Problem(Value):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    """Stable, for programs to branch on."""
    detail: str
    """The input, the cause and the way out."""
    request_id: str
    """As in the header `X-Request-Id`, and in each line that the server logged for the request."""


OPENAPI_RESPONSES: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A refusal or a failure",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
}


def problem(code: Code, detail: str) -> Response:
    return _response(code.status, code, detail)


def _response(
    status: HTTPStatus, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(
        title=status.phrase,
        status=status.value,
        code=code,
        detail=replace_surrogates(detail),
        request_id=get_contextvars()["request_id"],
    )
    return Response(body.model_dump_json(), status, headers or HEADERS.get(status), MEDIA_TYPE)


def as_problem(error: Exception) -> Response | None:
    """The problem response for a known error, or None for an unexpected one."""
    match error:
        case OnrecordError():
            return problem(error.code, error.detail)
        case exc.OperationalError() | exc.TimeoutError():
            detail = "The database cannot be reached or written. Try again."
            return problem(Code.DATABASE_UNAVAILABLE, detail)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            detail = "One of the server's disks is full. Free some space and try again."
            return problem(Code.DISK_FULL, detail)
        case RequestValidationError():
            mistakes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
            return problem(Code.INVALID_REQUEST, "; ".join(mistakes))
        case HTTPException():
            # FastAPI wraps whatever is raised while it reads a body.
            if isinstance(error.__cause__, RefusalError):
                return as_problem(error.__cause__)
            status = HTTPStatus(error.status_code)
            if status == HTTPStatus.BAD_REQUEST:
                return problem(Code.INVALID_REQUEST, error.detail)
            return _response(status, status.name.lower(), error.detail, error.headers)
    return None


def install(api: FastAPI) -> None:
    """Passes FastAPI's own errors on to the authenticator, which answers with problems."""

    async def reraise(_: Request, error: Exception) -> Response:
        raise error

    api.add_exception_handler(HTTPException, reraise)
    api.add_exception_handler(RequestValidationError, reraise)
