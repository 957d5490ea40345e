"""An extractor version or a model, as the source of extractions."""

from dataclasses import dataclass

from sqlalchemy import Select, select

from app.state.catalog import VERSION_ID, find_model, find_version
from ledger.database.connections import read_transaction
from ledger.database.id_lists import is_id
from ledger.format.events import ENGINES, EXTRACTORS
from ledger.store.ledger import Ledger
from projections.folds.catalog import ExtractorVersion, KnownEngine, fold_engines, fold_extractors
from projections.folds.extraction import Extraction, reported_source
from projections.runner import catch_up
from projections.tables import extractions, other_sources


@dataclass(frozen=True)
class Source:
    version: ExtractorVersion | None = None
    engines: tuple[KnownEngine, ...] = ()
    """Without a version, the engines that ran the model."""
    reported: str | None = None
    """Or else the id of a model that only callers have named."""

    def made(self, extraction: Extraction) -> bool:
        if self.version:
            return extraction.extractor_version == self.version.id
        if self.reported:
            return self.reported in extraction.sources
        return any(extraction.engine_id == engine.id for engine in self.engines)

    @property
    def document_ids(self) -> Select[str]:
        rows = extractions.c
        if self.version:
            return select(rows.document_id).where(rows.extractor_version == self.version.id)
        if self.reported:
            return _reported_by(self.reported)
        return select(rows.document_id).where(rows.engine_id.in_(e.id for e in self.engines))


def is_source(ledger: Ledger, reference: str) -> bool:
    """Tells an extractor, or a model on record, from the id of a document or an extraction."""
    is_model = ran_here(ledger, reference) or find_reported(ledger, reference) is not None
    return is_model or _is_extractor(ledger, reference)


def ran_here(ledger: Ledger, model: str) -> bool:
    registered = (each.registered.event for each in fold_engines(ledger.about(ENGINES)).values())
    return any(model in (event.model, event.weights) for event in registered)


def find_reported(ledger: Ledger, model: str) -> str | None:
    """The source id of NAME or reported:NAME, if a caller has reported an answer by it."""
    if not is_id(source := reported_source(model.removeprefix(reported_source("")))):
        return None
    catch_up(ledger)
    with read_transaction(ledger.database) as connection:
        return source if connection.scalar(_reported_by(source).limit(1)) else None


def _reported_by(source: str) -> Select[str]:
    return select(other_sources.c.document_id).where(other_sources.c.source_id == source)


def find_source(ledger: Ledger, reference: str) -> Source:
    """An extractor's bare name is refused, with its versions to choose from."""
    if _is_extractor(ledger, reference):
        return Source(version=find_version(fold_extractors(ledger.about(EXTRACTORS)), reference))
    if not ran_here(ledger, reference) and (reported := find_reported(ledger, reference)):
        return Source(reported=reported)
    return Source(engines=tuple(find_model(fold_engines(ledger.about(ENGINES)), reference)))


def _is_extractor(ledger: Ledger, reference: str) -> bool:
    names = {each.name for each in fold_extractors(ledger.about(EXTRACTORS)).values()}
    return bool(VERSION_ID.fullmatch(reference)) or reference in names
