"""Responses that a browser saves as a file: originals and exports."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import quote

from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from app.audit.export.export import Format, export
from app.audit.pack.terms import PackRequest
from app.audit.pack.writer import write_pack
from app.audit.verify.bundle_writer import make_bundle
from app.http import limits
from app.http.auth.access import server_of
from app.state.as_of import resolve_position
from app.state.record import load_document, require_content
from app.state.search import Filter
from app.wiring import Service
from ledger.format.contents import Contents, DocumentLabel
from ledger.store.ledger import Ledger
from projections.folds.document import Document

MEDIA_TYPES = {
    "jsonl": "application/jsonl",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}
CHUNK_BYTES = 2**18


class Download(StreamingResponse):
    """A file that is made in its turn for memory, and then sent from a temporary file.

    It is not streamed from the database, since no byte may leave before the whole has been checked
    against its commitment. It is never shown as a page, whatever the bytes are.
    """

    media_type = "application/octet-stream"

    # FastAPI reads a route's status from this signature.
    def __init__(
        self, name: str, size: int, make: Callable[[IO[bytes]], object], status_code: int = 200
    ) -> None:
        """`make` writes the file. `size` is an estimate of what it holds in memory."""
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
        super().__init__((), status_code, {"Content-Disposition": disposition})
        self._size, self._make = size, make

    @classmethod
    def named(cls, name: str, data: bytes) -> "Download":
        """For a small file that has been made already."""
        return cls(name, len(data), lambda file: file.write(data))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(limits.GRACE_SECONDS):
                await send(message)

        budget = server_of(Request(scope)).upload_budget
        with budget.spooling() as reserve, SpooledTemporaryFile(CHUNK_BYTES) as file:
            async with budget.loading(self._size):
                size = await run_in_threadpool(self._write, file)
            reserve(size)
            self.headers["Content-Length"] = str(size)
            self.body_iterator = _chunks(file)
            # A caller who has stopped reading is cut off, which frees the room.
            with contextlib.suppress(TimeoutError):
                await super().__call__(scope, receive, send_in_time)

    def _write(self, file: IO[bytes]) -> int:
        self._make(file)
        return file.tell()


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while chunk := await run_in_threadpool(file.read, CHUNK_BYTES):
        yield chunk


def file_size(ledger: Ledger, document: Document) -> int:
    label = Contents(ledger.parts).get(document.received.event.label, DocumentLabel)
    return label.size if label else 0


def file_download(ledger: Ledger, document: Document) -> Download:
    require_content(document)
    received = document.received.event
    label = Contents(ledger.parts).require(received.label, DocumentLabel)

    def load(file: IO[bytes]) -> None:
        file.write(Contents(ledger.parts).require_part(received.file).content)

    return Download(label.file_name or document.id, label.size, load)


def bundle_download(
    service: Service, document_id: str, *, with_precedents: bool, old_sizes: Sequence[int] = ()
) -> Download:
    ledger = service.ledger
    size = file_size(ledger, load_document(ledger, document_id))
    make = partial(
        make_bundle,
        ledger,
        service.signer,
        document_id,
        with_precedents=with_precedents,
        old_sizes=old_sizes,
    )
    return Download(f"{document_id}.zip", size, lambda file: file.write(make()))


def pack_download(service: Service, request: PackRequest) -> Download:
    name = f"pack-{request.terms().since[:10]}.zip"
    # With half of the budget each, no more than two are made at a time.
    size = limits.MAX_LOADED_BYTES // 2
    return Download(name, size, partial(write_pack, service.ledger, service.signer, request))


def export_download(
    ledger: Ledger,
    criteria: Filter,
    as_of: str | None,
    format: Format,
    rows: str | None = None,
    after: int | None = None,
) -> StreamingResponse:
    position = resolve_position(ledger, as_of)
    lines = export(ledger, criteria, position, format, rows, after)
    suffix = "csv" if format == "excel" else format
    name = "conclusions" if rows is None else "rows"
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.{suffix}"',
        "Ledger-Position": str(position),
    }
    return StreamingResponse(lines, headers=headers, media_type=MEDIA_TYPES[suffix])
