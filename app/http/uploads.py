"""A file from a request, whether it is the raw body or the `file` of a form."""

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

from app.http.limits import MAX_BODY_BYTES, Intake
from onrecord.errors import Code, RefusalError

T = TypeVar("T")

# Room for a form's closing boundary, and for the blank lines that some clients send after it.
TAIL_BYTES = 1024


@dataclass(frozen=True)
class Declared:
    """What the headers of a body, or of one part of a form, say about it."""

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


async def take_upload(
    request: Request, intake: Intake, use: Callable[[Upload], T], *fields: str
) -> T:
    """Receives the whole file, and calls `use` on a thread once there is memory to read it.

    A form may also hold the named text fields.
    """
    size, tail = 0, b""
    declared = _declared(request.headers)
    with intake.spooling() as take:

        async def receive() -> types.Message:
            nonlocal size, tail
            message = await request.receive()
            take(len(piece := message.get("body", b"")))
            size, tail = size + len(piece), (tail + piece[-TAIL_BYTES:])[-TAIL_BYTES:]
            if not message.get("more_body") and message["type"] == "http.request":
                _require_closed(declared, tail)
            return message

        counted = Request(request.scope, receive)
        is_form = declared.boundary is not None
        spooling = _form(counted, fields) if is_form else _raw(counted, declared)
        async with spooling as upload, intake.loading(size):
            return await run_in_threadpool(use, upload)


@contextlib.asynccontextmanager
async def _raw(request: Request, declared: Declared) -> AsyncIterator[Upload]:
    with SpooledTemporaryFile(MAX_BODY_BYTES) as spool:
        file = UploadFile(cast(BinaryIO, spool))
        async for piece in request.stream():
            await file.write(piece)
        await file.seek(0)
        yield Upload(file.file, declared.file_name, declared.charset)


@contextlib.asynccontextmanager
async def _form(request: Request, fields: tuple[str, ...]) -> AsyncIterator[Upload]:
    # Each part may keep a mebibyte in memory. One spare lets a stray part be refused by name.
    most = len(fields) + 2
    async with request.form(max_files=most, max_fields=most) as form:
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
        yield Upload(file.file, file.filename, _declared(file.headers).charset, texts)


def _require_closed(declared: Declared, tail: bytes) -> None:
    """The form's parser would drop an unfinished last part without a word."""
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


def _declared(headers: Headers) -> Declared:
    message, disposition = Message(), headers.get("content-disposition", "")
    message["Content-Type"] = headers.get("content-type", "")
    # Headers arrive as Latin-1, but clients write a file's name in UTF-8.
    with contextlib.suppress(UnicodeError):
        disposition = disposition.encode("latin-1").decode()
    message["Content-Disposition"] = disposition
    is_form = message.get_content_type() == "multipart/form-data"
    try:
        boundary = message.get_boundary("") if is_form else None
        return Declared(message.get_filename(), message.get_content_charset(), boundary)
    except (TypeError, ValueError):  # `email` raises both for parameters that break RFC 2231.
        raise RefusalError(
            Code.INVALID_REQUEST,
            "A parameter of Content-Type or Content-Disposition cannot be decoded. "
            'Write it like filename="a.pdf".',
        ) from None


def documented(**fields: str) -> dict[str, Any]:
    """The OpenAPI description of a body that `take_upload` reads."""
    binary = {"type": "string", "format": "binary"}
    texts = {name: {"type": "string", "description": about} for name, about in fields.items()}
    form = {"type": "object", "required": ["file"], "properties": {"file": binary, **texts}}
    content = {
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": binary},
    }
    return {"requestBody": {"required": True, "content": content}}
