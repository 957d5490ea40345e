"""The metrics of one process, which add up over servers and workers."""

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, disable_created_metrics

from ledger.format.envelope import Envelope
from ledger.format.events import ExtractionConcluded, ExtractionFailed
from ledger.store.ledger import Ledger

STATUSES = ("accepted", "needs_review", "failed")


class ProcessMetrics:
    def __init__(self, ledger: Ledger) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        if ledger.default is ledger:  # Memory and time are those of all workspaces together.
            ProcessCollector(registry=self.registry)
        self._outcomes = Counter(
            "onrecord_process_outcomes",
            "Outcomes that this process has recorded.",
            ["status"],
            registry=self.registry,
        )
        for status in STATUSES:
            self._outcomes.labels(status)
        self.watch(ledger)

    def watch(self, ledger: Ledger) -> None:
        # Two workers may run one job, but only one appends its outcome.
        ledger.append_listeners.append(self._count)

    def _count(self, envelope: Envelope) -> None:
        if status := outcome_of(envelope):
            self._outcomes.labels(status).inc()


def outcome_of(envelope: Envelope) -> str | None:
    match envelope.event:
        case ExtractionConcluded(findings=findings):
            return "needs_review" if findings.flags else "accepted"
        case ExtractionFailed():
            return "failed"
    return None
