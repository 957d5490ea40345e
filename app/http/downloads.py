"""Responses that a browser saves as a file: originals and exports."""

from urllib.parse import quote

from fastapi import Response
from fastapi.responses import StreamingResponse

from app.audit.search.export import Format, export
from app.state.as_of import resolve_position
from app.state.record import require_content
from app.state.search import Filter
from ledger.format.contents import Contents, DocumentLabel
from ledger.store.ledger import Ledger
from projections.document import Document

MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv"}


class Download(Response):
    """Never shown as a page, whatever the bytes are."""

    media_type = "application/octet-stream"

    @classmethod
    def named(cls, name: str, data: bytes) -> "Download":
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
        return cls(data, headers={"Content-Disposition": disposition})


def file_download(ledger: Ledger, document: Document) -> Download:
    require_content(document)
    contents, received = Contents(ledger.parts), document.received.event
    name = contents.require(received.label, DocumentLabel).file_name or document.id
    return Download.named(name, contents.require_part(received.file).content)


def export_download(
    ledger: Ledger, criteria: Filter, as_of: str | None, format: Format
) -> StreamingResponse:
    position = resolve_position(ledger, as_of)
    lines = export(ledger, criteria, position, format)
    headers = {
        "Content-Disposition": f'attachment; filename="conclusions.{format}"',
        "Ledger-Position": str(position),
    }
    return StreamingResponse(lines, headers=headers, media_type=MEDIA_TYPES[format])
