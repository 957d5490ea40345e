"""Says when outside parties first saw a document's events."""

from collections.abc import Sequence

from app.audit.explain.explanation import Attested
from ledger.attest import store
from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger
from onrecord.proofs.policy import summarise
from onrecord.proofs.timeline import Timeline, date_events


def find_attested(
    ledger: Ledger, envelopes: Sequence[Envelope], size: int | None = None
) -> Attested | None:
    """Goes by the stored attestations of trees up to `size`, which were checked on arrival."""
    rows = store.covering(ledger, (each.position for each in envelopes), size)
    timeline = Timeline(row.attestation for row in rows)
    dating = date_events(timeline, ((each.position, each.time) for each in envelopes))
    received, summary = timeline.first(envelopes[0].position), summarise(dating)
    if not (received and summary and dating.last_attested):
        return None
    if received != (latest := dating.last_attested[1]):
        summary = f"Received {received.describe()}. {summary}"
    return Attested(
        summary=summary,
        received=received,
        latest=latest,
        misdated=dating.misdated,
        warnings=tuple(run.describe() for run in dating.misdated),
    )
