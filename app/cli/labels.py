"""Reads labelled documents from a JSON Lines file, an export, or the ledger's reviews."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from app.cli import options as o
from app.cli.files import read_file
from app.cli.render.output import count, print_note
from app.extraction.evaluate.gold import gold_of
from app.extraction.evaluate.scoring import Gold
from app.extraction.spec.extractor import Extractor
from app.extraction.spec.paths import flatten_values
from app.reading.decoding import decode
from app.reading.result import Reading
from app.records.append import replace_surrogates
from app.records.documents.submission import Submission, read_submission
from app.state.learning.verified import reviewed_documents, verified_fields
from app.state.record import load_document
from app.state.views import ConclusionView
from ledger.format.contents import Contents, DocumentLabel
from ledger.format.fields import Field
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document

MAX_LABELS_BYTES = 2**30


@dataclass(frozen=True)
class Sample:
    id: str
    text: str
    gold: Gold
    locale: str | None = None
    reading: Reading | None = None
    """A stored document's reading, whose pages and layout the text alone would lose."""

    def submit(self) -> Submission:
        file = self.text.encode()
        if self.reading is None:
            return read_submission(file, file_name=self.id, charset="utf-8")
        sha256 = hashlib.sha256(file).hexdigest()
        label = DocumentLabel(
            file_name=self.id, reference=None, metadata={}, size=len(file), sha256=sha256
        )
        return Submission(file, label, self.reading)


def read_labels(path: Path, extractor: Extractor) -> list[Sample]:
    field_names = [spec.name for spec in extractor.all_fields]
    data = read_file(path, Code.INVALID_REQUEST, MAX_LABELS_BYTES)
    # Only \n ends a line: JSON strings may hold the other line separators unescaped.
    lines = enumerate(decode(data).text.split("\n"), 1)
    with contextlib.ExitStack() as stack:
        # Only an export's lines need the ledger, which has their text.
        open_ledger = cache(lambda: stack.enter_context(o.open_for_reading()).ledger)
        parsed = [
            _parse(line, f"{path}, line {number}", number, open_ledger)
            for number, line in lines
            if line.strip()
        ]
    found = [replace(each, gold=flatten_values(field_names, each.gold)) for each in parsed if each]
    if left_out := len(parsed) - len(found):
        print_note(
            f"Left out {count(left_out, 'line')} of {path}: not reviewed, withdrawn or erased."
        )
    if not any(name in each.gold for each in found for name in field_names):
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{path} has no label for any of the extractor's fields: {', '.join(field_names)}.",
        )
    return found


def read_reviews(extractor: Extractor) -> list[Sample]:
    """The documents that were reviewed under any version of the extractor."""
    with o.open_for_reading() as service:
        samples = _reviewed(service.ledger, extractor.name)
        found = [each for each in samples if each.gold.keys() & extractor.field_names]
    if not found:
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"Nobody has reviewed a field of {extractor.name} yet. Approve or correct some "
            "documents, or give a file of labelled ones.",
        )
    return found


def _reviewed(ledger: Ledger, name: str) -> Iterator[Sample]:
    for document in reviewed_documents(ledger, name):
        fields = verified_fields(document.by_extractor[name], Contents(ledger.parts))
        yield _stored_sample(ledger, document, name, fields)


def _parse(line: str, where: str, number: int, open_ledger: Callable[[], Ledger]) -> Sample | None:
    try:
        entry = json.loads(replace_surrogates(json.dumps(json.loads(line), ensure_ascii=False)))
    except (ValueError, RecursionError) as error:
        raise RefusalError(Code.INVALID_REQUEST, f"{where} is not JSON: {error}.") from None
    match entry:
        case {"text": str(text), "gold": dict(gold)}:
            return Sample(str(entry.get("id", number)), text, gold)
        case {"document_id": str(), "fields": dict()}:
            own = {key: entry[key] for key in ConclusionView.model_fields if key in entry}
            with contextlib.suppress(ValidationError):
                return _exported(open_ledger(), ConclusionView.model_validate(own), where)
    raise RefusalError(
        Code.INVALID_REQUEST,
        f'{where} must be like {{"id": "1", "text": "...", "gold": {{...}}}}, '
        "or a JSON line from `onrecord export`.",
    )


def _exported(ledger: Ledger, view: ConclusionView, where: str) -> Sample | None:
    """The line's reviewed values. The rest are the model's own, and would prove nothing."""
    fields = {n: f for n, f in view.fields.items() if view.approved or f.source == "person"}
    if not fields:
        return None
    try:
        document = load_document(ledger, view.document_id)
    except RefusalError:
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{where}: an export holds no text, and this ledger has no {view.document_id}. "
            "Point ONRECORD_HOME or ONRECORD_DATABASE_URL at the one that was exported.",
        ) from None
    if document.state != "active":
        return None
    return _stored_sample(ledger, document, view.extractor, fields)


def _stored_sample(
    ledger: Ledger, document: Document, extractor: str, fields: Mapping[str, Field]
) -> Sample:
    reading = Contents(ledger.parts).require(document.reading, Reading)
    own = [each.current for each in document.conclusions if each.extractor == extractor]
    locale = own[0].extraction.request.locale if own else None
    return Sample(document.id, reading.text, gold_of(fields), locale, reading)
