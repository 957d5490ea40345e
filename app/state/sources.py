"""An extractor version or a model, as the source of extractions."""

from dataclasses import dataclass

from sqlalchemy import Select, select

from app.state.catalog import VERSION_ID, find_model, find_version
from ledger.format.events import ENGINES, EXTRACTORS
from ledger.store.ledger import Ledger
from projections.catalog import ExtractorVersion, KnownEngine, fold_engines, fold_extractors
from projections.extraction import Extraction
from projections.tables import extractions


@dataclass(frozen=True)
class Source:
    version: ExtractorVersion | None = None
    engines: tuple[KnownEngine, ...] = ()
    """Without a version, the engines that ran the model."""

    def made(self, extraction: Extraction) -> bool:
        if self.version:
            return extraction.extractor_version == self.version.id
        return any(extraction.engine_id == engine.id for engine in self.engines)

    @property
    def document_ids(self) -> Select[str]:
        rows = extractions.c
        if self.version:
            return select(rows.document_id).where(rows.extractor_version == self.version.id)
        return select(rows.document_id).where(rows.engine_id.in_(e.id for e in self.engines))


def is_source(ledger: Ledger, reference: str) -> bool:
    """Tells an extractor, or a model on record, from the id of a document or an extraction."""
    registered = (each.registered.event for each in fold_engines(ledger.about(ENGINES)).values())
    return _is_extractor(ledger, reference) or any(
        reference in (event.model, event.weights) for event in registered
    )


def find_source(ledger: Ledger, reference: str) -> Source:
    """An extractor's bare name is refused, with its versions to choose from."""
    if _is_extractor(ledger, reference):
        return Source(version=find_version(fold_extractors(ledger.about(EXTRACTORS)), reference))
    return Source(engines=tuple(find_model(fold_engines(ledger.about(ENGINES)), reference)))


def _is_extractor(ledger: Ledger, reference: str) -> bool:
    names = {each.name for each in fold_extractors(ledger.about(EXTRACTORS)).values()}
    return bool(VERSION_ID.fullmatch(reference)) or reference in names
