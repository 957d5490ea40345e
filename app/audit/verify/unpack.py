"""Writes an auditor's own copy of what a bundle or pack holds, once it has verified."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from app.state.record import DocumentRecord
from ledger.format.contents import DocumentLabel
from onrecord.errors import Code, RefusalError

SUFFIX = re.compile(r"\.[A-Za-z0-9]{1,5}\Z")


@contextlib.contextmanager
def unpacking(folder: Path) -> Iterator[None]:
    """Makes the folder. It must be new, so that it holds nothing of the operator's."""
    try:
        folder.mkdir(parents=True)
        yield
    except OSError as error:
        detail = f"The file verifies, but {folder} cannot be made: {error.strerror or error}."
        raise RefusalError(Code.UNWRITABLE, detail) from None


def write_original(record: DocumentRecord, folder: Path, stem: str) -> None:
    """Takes only a suffix from the file's label, which an operator could choose."""
    received = record.document.received.event
    label = record.contents.get(received.label, DocumentLabel)
    if label and (file := record.contents.part(received.file)):
        suffix = SUFFIX.search(label.file_name or "")
        (folder / f"{stem}{suffix[0] if suffix else ''}").write_bytes(file.content)
