"""The package's entry points: read a file, draw one of its pages, or cut it into several."""

from collections.abc import Sequence

from app.reading.formats.detect import Format, detect_format
from app.reading.formats.plain import read_plain
from app.reading.limits import MAX_FILE_BYTES, require_within
from app.reading.result import Reading
from app.reading.sandbox.isolation import (
    ReadRequest,
    convert_isolated,
    draw_isolated,
    read_isolated,
)
from onrecord.errors import Code, RefusalError


def read(data: bytes, *, password: str | None = None, charset: str | None = None) -> Reading:
    """Reads a file, or raises `RefusalError`. Blocks, and may be called from any thread.

    `password` opens a PDF. `charset` is the encoding that the sender declared for text or HTML.
    """
    require_within(len(data), MAX_FILE_BYTES, "bytes")
    if detect_format(data) is Format.TEXT:
        reading = read_plain(data, charset)
    else:
        reading = read_isolated(data, ReadRequest(password, charset))
    if not reading.text.strip("\0\ufeff\u200b \t\n").strip():
        detail = "it has no text. Check that it is the right file and was saved completely."
        raise RefusalError(Code.EMPTY, " ".join((detail, *reading.notes)))
    return reading


def draw_page(data: bytes, number: int) -> tuple[bytes, str]:
    """Returns an image of a page (from 1) of a PDF or scan, and its media type. Writes no file."""
    picture = draw_isolated(data, number)
    return picture, "image/png" if picture.startswith(b"\x89PNG") else "image/jpeg"


def cut_pages(data: bytes, runs: Sequence[tuple[int, int]], password: str | None) -> list[bytes]:
    """Returns a file for each first and last page (from 1) of a PDF or scan."""
    return convert_isolated(data, ReadRequest(password, runs=tuple(runs)))


def outlook_as_email(data: bytes) -> bytes | None:
    """Returns an Outlook message as a standard one, and None for any other file."""
    if detect_format(data) is not Format.COMPOUND:
        return None
    return next(iter(convert_isolated(data, ReadRequest(as_email=True))), None)
