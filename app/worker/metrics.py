"""The metrics of one process, which add up over servers and workers."""

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, disable_created_metrics

from ledger.format.envelope import Envelope
from ledger.format.events import ExtractionConcluded, ExtractionFailed
from ledger.store.ledger import Ledger

STATUSES = ("accepted", "needs_review", "failed")


def process_registry(ledger: Ledger) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    outcomes = Counter(
        "onrecord_process_outcomes",
        "Outcomes that this process has recorded.",
        ["status"],
        registry=registry,
    )
    for status in STATUSES:
        outcomes.labels(status)

    # Two workers may run one job, but only one appends its outcome.
    def count(envelope: Envelope) -> None:
        if status := outcome_of(envelope):
            outcomes.labels(status).inc()

    ledger.append_listeners.append(count)
    return registry


def outcome_of(envelope: Envelope) -> str | None:
    match envelope.event:
        case ExtractionConcluded(findings=findings):
            return "needs_review" if findings.flags else "accepted"
        case ExtractionFailed():
            return "failed"
    return None
