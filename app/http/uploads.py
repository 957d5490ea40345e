"""Receives an uploaded file, sent as the raw body or as the `file` of a multipart form."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from email.message import Message
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, TypeVar, cast

from fastapi import Request
from starlette import types
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, UploadFile

from app.http.limits import MAX_BODY_BYTES, UploadBudget
from onrecord.errors import Code, RefusalError

T = TypeVar("T")

# Room for a form's closing boundary, and for the blank lines that some clients send after it.
TAIL_BYTES = 1024


@dataclass(frozen=True)
class ContentHeaders:
    """The parsed Content-Type and Content-Disposition of a body or a form part."""

    file_name: str | None
    charset: str | None
    boundary: str | None
    """Only a form has one."""


@dataclass(frozen=True)
class Upload:
    file: BinaryIO
    """In memory if it is small, and otherwise a temporary file with no name."""
    file_name: str | None
    charset: str | None
    fields: dict[str, str] = field(default_factory=dict)


async def receive_upload(
    request: Request, upload_budget: UploadBudget, use: Callable[[Upload], T], *fields: str
) -> T:
    """Receives the whole file, and calls `use` on a thread once there is memory to read it.

    A form may also hold the named text fields.
    """
    size, tail = 0, b""
    declared = _parse_headers(request.headers)
    with upload_budget.spooling() as reserve:

        async def receive() -> types.Message:
            nonlocal size, tail
            message = await request.receive()
            reserve(len(chunk := message.get("body", b"")))
            size, tail = size + len(chunk), (tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]
            if not message.get("more_body") and message["type"] == "http.request":
                _require_closing_boundary(declared, tail)
            return message

        counted = Request(request.scope, receive)
        is_form = declared.boundary is not None
        spooling = _spool_form(counted, fields) if is_form else _spool_body(counted, declared)
        async with spooling as upload, upload_budget.loading(size):
            return await run_in_threadpool(use, upload)


@contextlib.asynccontextmanager
async def _spool_body(request: Request, declared: ContentHeaders) -> AsyncIterator[Upload]:
    with SpooledTemporaryFile(MAX_BODY_BYTES) as spool:
        file = UploadFile(cast(BinaryIO, spool))
        async for chunk in request.stream():
            await file.write(chunk)
        await file.seek(0)
        yield Upload(file.file, declared.file_name, declared.charset)


@contextlib.asynccontextmanager
async def _spool_form(request: Request, fields: tuple[str, ...]) -> AsyncIterator[Upload]:
    # Each part may keep a mebibyte in memory. One spare lets a stray part be refused by name.
    max_parts = len(fields) + 2
    async with request.form(max_files=max_parts, max_fields=max_parts) as form:
        files = form.getlist("file")
        if len(files) != 1 or not isinstance(file := files[0], UploadFile):
            raise RefusalError(
                Code.INVALID_REQUEST,
                "The form must have exactly one file, in the field `file` (curl -F file=@PATH).",
            )
        if unknown := sorted(form.keys() - {"file", *fields}):
            raise RefusalError(
                Code.INVALID_REQUEST,
                f"The form takes no field {unknown[0]!r}, only: {', '.join(['file', *fields])}.",
            )
        if repeated := [name for name in fields if len(form.getlist(name)) > 1]:
            raise RefusalError(Code.INVALID_REQUEST, f"Give the form's {repeated[0]} only once.")
        texts = {name: await _text(name, form[name]) for name in fields if name in form}
        yield Upload(file.file, file.filename, _parse_headers(file.headers).charset, texts)


def _require_closing_boundary(declared: ContentHeaders, tail: bytes) -> None:
    """Refuses a truncated form, whose last part the parser would silently drop."""
    if declared.boundary and f"--{declared.boundary}--" not in tail.decode("latin-1"):
        raise RefusalError(
            Code.INVALID_REQUEST,
            "The form ends before its closing boundary. Check that Content-Length counts bytes.",
        )


async def _text(name: str, value: UploadFile | str) -> str:
    if isinstance(value, str):
        return value
    if len(data := await value.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
        raise RefusalError(Code.TOO_LARGE, f"The form's {name} is over {MAX_BODY_BYTES:,} bytes.")
    return data.decode("utf-8-sig", "replace")


def _parse_headers(headers: Headers) -> ContentHeaders:
    message, disposition = Message(), headers.get("content-disposition", "")
    message["Content-Type"] = headers.get("content-type", "")
    # Headers arrive as Latin-1, but clients write a file's name in UTF-8.
    with contextlib.suppress(UnicodeError):
        disposition = disposition.encode("latin-1").decode()
    message["Content-Disposition"] = disposition
    is_form = message.get_content_type() == "multipart/form-data"
    try:
        boundary = message.get_boundary("") if is_form else None
        return ContentHeaders(message.get_filename(), message.get_content_charset(), boundary)
    except (TypeError, ValueError):  # `email` raises both for parameters that break RFC 2231.
        raise RefusalError(
            Code.INVALID_REQUEST,
            "A parameter of Content-Type or Content-Disposition cannot be decoded. "
            'Write it like filename="a.pdf".',
        ) from None


def upload_schema(**fields: str) -> dict[str, Any]:
    """The OpenAPI description of a body that `receive_upload` reads."""
    binary = {"type": "string", "format": "binary"}
    texts = {name: {"type": "string", "description": about} for name, about in fields.items()}
    form = {"type": "object", "required": ["file"], "properties": {"file": binary, **texts}}
    content = {
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": binary},
    }
    return {"requestBody": {"required": True, "content": content}}
