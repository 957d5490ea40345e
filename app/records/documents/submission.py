"""Validates an upload and reads its text, before anything is stored."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import JsonValue

from app.reading.read import read
from app.reading.result import Reading
from app.records.append import check_text, replace_surrogates
from ledger.format.contents import DocumentLabel, pack
from ledger.format.events import DocumentRead, DocumentReceived, Event, Periods
from ledger.format.parts import Part
from onrecord.errors import Code, RefusalError

MAX_LABEL_LENGTH = 1000
MAX_METADATA_LENGTH = 16_000
MAX_METADATA_DEPTH = 16


@dataclass(frozen=True)
class Submission:
    """An uploaded file that has passed validation, with its label and its text."""

    file: bytes
    label: DocumentLabel
    reading: Reading


def read_submission(
    file: bytes,
    *,
    file_name: str | None = None,
    reference: str | None = None,
    metadata: str | None = None,
    password: str | None = None,
    charset: str | None = None,
) -> Submission:
    """Reads an upload, or refuses it. `metadata` is a JSON object, as text."""
    label = make_label(file, file_name, reference, metadata)
    with named_refusals(label):
        return Submission(file, label, read(file, password=password, charset=charset))


def make_label(
    file: bytes, file_name: str | None, reference: str | None, metadata: str | None
) -> DocumentLabel:
    return DocumentLabel(
        file_name=check_text(file_name or "", "file name", MAX_LABEL_LENGTH) or None,
        reference=check_text(reference or "", "reference", MAX_LABEL_LENGTH) or None,
        metadata=parse_metadata(metadata),
        size=len(file),
        sha256=hashlib.sha256(file).hexdigest(),
    )


def relabel(parent: DocumentLabel, file: bytes, file_name: str) -> DocumentLabel:
    """The label of a file that came out of another, whose reference and metadata it keeps."""
    own = make_label(file, file_name[-MAX_LABEL_LENGTH:], parent.reference, None)
    return own.model_copy(update={"metadata": parent.metadata})


@contextmanager
def named_refusals(label: DocumentLabel) -> Iterator[None]:
    try:
        yield
    except RefusalError as error:
        detail = f"{label.file_name}: {error.detail}" if label.file_name else error.detail
        raise RefusalError(error.code, detail) from None


def arrival_events(
    document_id: str, submission: Submission, periods: Periods | None
) -> tuple[list[Event], list[Part]]:
    """The two events with which every document starts, and their parts."""
    file = Part.new(document_id, submission.file)
    label, text = pack(document_id, submission.label), pack(document_id, submission.reading)
    periods = periods or Periods()
    received = DocumentReceived(
        document_id=document_id,
        file=file.ref,
        label=label.ref,
        retention_days=periods.keep_days,
        erase_after_days=periods.erase_after_days,
    )
    was_read = DocumentRead(
        document_id=document_id, reader=submission.reading.reader, reading=text.ref
    )
    return [received, was_read], [file, label, text]


def parse_metadata(text: str | None, what: str = "metadata") -> dict[str, JsonValue]:
    if not text:
        return {}
    try:
        if len(text) > MAX_METADATA_LENGTH:
            raise ValueError(f"it is longer than {MAX_METADATA_LENGTH:,} characters")
        normalised = json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)
        if not isinstance(metadata := json.loads(replace_surrogates(normalised)), dict):
            raise ValueError('it is not of the form {"key": "value"}')
        if _depth(metadata) > MAX_METADATA_DEPTH:
            raise RecursionError
    except RecursionError:
        problem = f"it is nested more than {MAX_METADATA_DEPTH} deep"
    except ValueError as error:
        problem = str(error)
    else:
        return metadata
    raise RefusalError(Code.INVALID_REQUEST, f"The {what} must be a JSON object: {problem}.")


def _depth(value: JsonValue) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
