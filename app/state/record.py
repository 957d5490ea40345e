"""Loads a document's state, with the catalogs that it refers to, at one ledger position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from app.extraction.expressions.operands import Arrival
from app.extraction.spec.extractor import Extractor
from app.reading.result import Reading
from app.state.catalog import definition_of
from ledger.format.contents import Contents, DocumentLabel
from ledger.format.envelope import Envelope
from ledger.format.events import (
    ENGINES,
    EXTRACTORS,
    HEADS,
    PRINCIPALS,
    HeadAnswered,
    ThresholdsCalibrated,
)
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import (
    ExtractorVersion,
    KnownEngine,
    Principal,
    fold_engines,
    fold_extractors,
    fold_principals,
)
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document, fold_document
from projections.folds.extraction import Extraction, stage_of
from projections.folds.fact import Fact
from projections.folds.heads import KnownHead, fold_heads

CATALOGS = (EXTRACTORS, ENGINES, PRINCIPALS, HEADS)


@dataclass(frozen=True)
class DocumentRecord:
    """A document with its catalogs and contents, loaded from either a ledger or a bundle."""

    position: int
    document: Document
    extractors: dict[str, ExtractorVersion]
    engines: dict[str, KnownEngine]
    principals: dict[str, Principal]
    heads: dict[str, KnownHead]
    contents: Contents

    @classmethod
    def fold(
        cls,
        position: int,
        document: Document,
        catalogs: Mapping[str, Sequence[Envelope]],
        contents: Contents,
    ) -> "DocumentRecord":
        return cls(
            position,
            document,
            fold_extractors(catalogs.get(EXTRACTORS, ())),
            fold_engines(catalogs.get(ENGINES, ())),
            fold_principals(catalogs.get(PRINCIPALS, ())),
            fold_heads(catalogs.get(HEADS, ())),
            contents,
        )

    @property
    def expected_version(self) -> dict[str, int]:
        """The `unchanged` argument for an append that was also decided on the controls."""
        return self.document.expected_version | {EXTRACTORS: self.position}

    @property
    def precedents(self) -> set[str]:
        """The ids of the other documents that this one's prompts use as examples."""
        calls = (call for each in self.document.extractions.values() for call in each.calls)
        owners = {ref.owner for call in calls for ref in call.event.prompt}
        return owners - {self.document.id, *self.extractors}

    @property
    def arrival(self) -> Arrival:
        received = self.document.received
        label = self.contents.require(received.event.label, DocumentLabel)
        return Arrival(date.fromisoformat(received.time[:10]), label.metadata)

    def extractor_of(self, extraction: Extraction) -> ExtractorVersion:
        return self.extractors[extraction.extractor_version]

    def definition_of(self, extraction: Extraction) -> Extractor:
        return definition_of(self.extractor_of(extraction), self.contents)

    def calibration_of(
        self, extraction: Extraction, attempt: str | None
    ) -> Fact[ThresholdsCalibrated] | None:
        """The thresholds that stood for the attempt's model and head at its first answer."""
        calls = extraction.calls_of(attempt)
        generated = (call.event for call in calls if stage_of(call.event) == "generation")
        weights = {self.engines[each.engine_id].registered.event.weights for each in generated}
        head_ids = (call.event.head_id for call in calls if isinstance(call.event, HeadAnswered))
        before = min((call.position for call in calls), default=extraction.requested.position)
        return self.extractor_of(extraction).calibration_for(weights, next(head_ids, None), before)

    def load_reading(self) -> Reading:
        return self.contents.require(self.document.reading, Reading)


def load_record(ledger: Ledger, document_id: str, position: int | None = None) -> DocumentRecord:
    position = ledger.size() - 1 if position is None else position
    document = load_document(ledger, document_id, position)
    catalogs = ledger.about_many(CATALOGS, through=position)
    return DocumentRecord.fold(position, document, catalogs, Contents(ledger.parts))


def load_document(ledger: Ledger, document_id: str, position: int | None = None) -> Document:
    envelopes = ledger.about(document_id)
    known = [e for e in envelopes if position is None or e.position <= position]
    if document := fold_document(known):
        return document
    if later := fold_document(envelopes):
        raise RefusalError(
            Code.UNKNOWN_DOCUMENT,
            f"{document_id} was not yet on record at position {position}. It arrived at "
            f"{later.received.time}; ask as of position {envelopes[2].position} or later.",
        )
    raise RefusalError(Code.UNKNOWN_DOCUMENT, f"There is no document {document_id!r}.")


def document_id_of(ledger: Ledger, extraction_id: str) -> str:
    subject = ledger.subject_of(extraction_id)
    if subject is None or subject == extraction_id or extraction_id.startswith("cls_"):
        raise RefusalError(
            Code.UNKNOWN_EXTRACTION,
            f"There is no extraction {extraction_id!r}. A document's explanation lists its own.",
        )
    return subject


def pick_conclusion(document: Document, extractor: str | None) -> Conclusion:
    """Returns the named extractor's conclusion, or without a name, the only one."""
    name = extractor and extractor.partition("@")[0]
    matching = [c for c in document.conclusions if name in (None, c.extractor)]
    if len(matching) == 1:
        return matching[0]
    if not document.conclusions:
        require_no_parent(document)
        detail = (
            f"{document.id} has no kind, and so no conclusion. `onrecord classify` gives it one."
        )
        raise RefusalError(Code.UNKNOWN_CONCLUSION, detail)
    names = ", ".join(conclusion.extractor for conclusion in document.conclusions)
    if name is None:
        raise RefusalError(
            Code.EXTRACTOR_NEEDED, f"{document.id} has several extractors. Name one of: {names}."
        )
    raise RefusalError(
        Code.UNKNOWN_CONCLUSION, f"{document.id} has no conclusion by {name!r}, only by: {names}."
    )


def require_content(document: Document) -> None:
    if document.state == "erased":
        raise RefusalError(Code.ERASED, f"{document.id} has been erased, which is final.")


def require_active(document: Document) -> None:
    require_content(document)
    if document.state == "withdrawn":
        raise RefusalError(Code.WITHDRAWN, f"{document.id} has been withdrawn. Reinstate it first.")


def require_no_parent(document: Document) -> None:
    if document.intake.is_parent:
        detail = f"{document.id} holds other documents. Name one of those; `explain` lists them."
        raise RefusalError(Code.INVALID_REQUEST, detail)
