"""The fold of heads. Their events are too few to need a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from ledger.format import events as e
from ledger.format.envelope import Envelope
from projections.folds.catalog import version_id
from projections.folds.fact import Fact, to_fact, unknown_event


@dataclass(slots=True)
class KnownHead:
    fitted: Fact[e.HeadFitted]
    retired: Fact[e.HeadRetired] | None = None

    @property
    def id(self) -> str:
        return self.fitted.event.head_id

    @property
    def extractor_version(self) -> str:
        return version_id(self.fitted.event.extractor, self.fitted.event.extractor_version)

    @property
    def states(self) -> tuple[str, int]:
        return self.fitted.event.states


def fold_heads(envelopes: Sequence[Envelope]) -> dict[str, KnownHead]:
    """Every head by its id, oldest first."""
    heads: dict[str, KnownHead] = {}
    for envelope in envelopes:
        match event := envelope.event:
            case e.HeadFitted():
                heads[event.head_id] = KnownHead(to_fact(event, envelope))
            case e.HeadRetired():
                heads[event.head_id].retired = to_fact(event, envelope)
            case _:
                raise unknown_event(envelope)
    return heads
