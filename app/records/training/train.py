"""Learns all that an extractor version can from its reviewed documents."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.extraction.calibrate.thresholds import HELD
from app.records.catalog.calibration import Calibrated, calibrate
from app.records.catalog.extractors import require_in_service
from app.records.catalog.other_engines import OtherEngines
from app.records.training.cache import StatesCache
from app.records.training.reviews import gather_reviews
from app.state.catalog import definition_of
from app.state.learning.heads import HeadStatus, list_heads
from inference.engine import Engine
from ledger.format.contents import Contents
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.catalog import ExtractorVersion

if TYPE_CHECKING:
    from app.extraction.heads.fitting import HeldOutAnswer
    from app.extraction.heads.head import Head


class Training(Value):
    extractor: str
    extractor_version: int
    documents: int
    """How many reviewed documents there were to learn from."""
    head: HeadStatus | None
    """None if no document gives a field that can have a head."""
    changed: bool
    """False if the same head was on record already."""
    thresholds: Calibrated | None
    """None if the extractor states no `max_error`."""


def _no_progress(_doing: str, _steps: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


@dataclass(frozen=True)
class Trainer:
    ledger: Ledger
    engines: OtherEngines
    cache: StatesCache
    generating_engine: Callable[[], Engine]

    async def train(
        self,
        version: ExtractorVersion,
        *,
        actor: str,
        progress: Callable[[str, int], AbstractContextManager[Callable[[], None]]] = _no_progress,
    ) -> Training:
        from app.records.training.fitting import describe_fit, fit_to_reviews, record_head

        ledger, start, head = self.ledger, self.ledger.size(), None
        extractor = definition_of(require_in_service(version), Contents(ledger.parts))
        used: dict[str, Head] = {}
        # It starts again if a document is withdrawn or erased before the head is on record.
        while not head and (reviews := await asyncio.to_thread(gather_reviews, ledger, extractor)):
            engine = await asyncio.to_thread(self.engines.for_heads)
            fitted = await fit_to_reviews(extractor, reviews, engine, self.cache, progress)
            if not fitted:
                break
            used, lineage = await asyncio.to_thread(describe_fit, extractor, fitted, reviews)
            arguments = ledger, version, engine.info, used, lineage
            head = await asyncio.to_thread(record_head, *arguments, actor=actor)
        thresholds = None
        if extractor.states_max_error:
            answers = {name: fitted[name].answers for name in used} if head else {}
            head_id = head.id if head and used else None
            thresholds = await asyncio.to_thread(self._calibrate, version, head_id, answers, actor)
        return Training(
            extractor=version.name,
            extractor_version=version.version,
            documents=len(reviews),
            head=(await asyncio.to_thread(list_heads, ledger, [head.id]))[0] if head else None,
            changed=head is not None and head.fitted.position >= start,
            thresholds=thresholds,
        )

    def _calibrate(
        self,
        version: ExtractorVersion,
        head_id: str | None,
        answers: "Mapping[str, Sequence[HeldOutAnswer]]",
        actor: str,
    ) -> Calibrated:
        cross_validated = {
            (one.document_id, name): (HELD if one.held else one.confidence, one.right)
            for name, own in answers.items()
            for one in own
        }
        engine = self.generating_engine().info
        return calibrate(
            self.ledger, version, engine, cross_validated, actor=actor, head_id=head_id
        )
