"""Prometheus metrics. No label comes from a caller, and a scrape makes only cheap queries."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from http import HTTPMethod

from prometheus_client import Counter, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from app.audit.explain.waiting import find_unserved
from app.queue.backends import queue_of
from app.queue.protocol import Priority
from app.webhooks import cursors
from app.wiring import Service
from app.worker.metrics import STATUSES, ProcessMetrics, outcome_of
from ledger.attest import store
from ledger.database.connections import read_transaction
from ledger.format.envelope import Envelope
from onrecord.proofs.notes import read_checkpoint
from projections.runner import projected_position
from projections.tables import extractions

# The last ones are for requests that wait for an outcome.
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class Metrics:
    def __init__(self, service: Service, destinations: Sequence[str]) -> None:
        self.registry = registry = ProcessMetrics(service.ledger).registry
        self._requests = Counter(
            "onrecord_http_requests",
            "Requests that this server has answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        self._durations = Histogram(
            "onrecord_http_request_duration_seconds",
            "From a request's headers to the end of its response.",
            ["method", "route"],
            buckets=BUCKETS,
            registry=registry,
        )
        self._outcomes = Counter(
            "onrecord_outcomes",
            "Extractions that have ended, on any worker, since this server started.",
            ["status"],
            registry=registry,
        )
        for status in STATUSES:
            self._outcomes.labels(status)
        registry.register(LedgerGauges(service, destinations))

    def count_request(self, method: str, route: str | None, status: int, seconds: float) -> None:
        labels = method if method in HTTPMethod.__members__ else "other", route or "other"
        self._requests.labels(*labels, status).inc()
        self._durations.labels(*labels).observe(seconds)

    def count_event(self, envelope: Envelope) -> None:
        if status := outcome_of(envelope):
            self._outcomes.labels(status).inc()


class LedgerGauges(Collector):
    """Gauges read from the database at each scrape, so they cover every server and worker."""

    def __init__(self, service: Service, destinations: Sequence[str]) -> None:
        self._ledger = service.ledger
        self._signer = service.signer
        self._destinations = destinations

    def collect(self) -> Iterator[Metric]:
        ledger = self._ledger
        size, projected = ledger.size(), projected_position(ledger)
        depth, oldest = self._queue()
        delivered = cursors.positions(ledger)
        yield GaugeMetricFamily("onrecord_ledger_events", "Events in the ledger.", size)
        clocks = ledger.clocks()
        yield GaugeMetricFamily(
            "onrecord_clock_behind_seconds",
            "How far the clock is behind the last event's time.",
            max(0, -clocks.gap.total_seconds()),
        )
        yield GaugeMetricFamily(
            "onrecord_clock_skew_seconds",
            "How far this host's clock is ahead of the database's.",
            clocks.skew.total_seconds(),
        )
        yield GaugeMetricFamily("onrecord_queue_depth", "Extractions with no outcome yet.", depth)
        yield GaugeMetricFamily(
            "onrecord_queue_age_seconds",
            "The age of the oldest of them.",
            self._age(oldest) if depth and oldest is not None else 0,
        )
        yield GaugeMetricFamily(
            "onrecord_queue_unserved",
            "Those of them that no worker in service can run.",
            len(find_unserved(ledger)),
        )
        if signed := self._signer.last():  # Only the host with the signing key has one.
            yield from self._lag(
                "checkpoint", "signed", size, {(): read_checkpoint(signed)[1].size}
            )
        attested: dict[tuple[str, ...], int] = {
            (each.id,): last.size if (last := store.latest(ledger, each.id)) else 0
            for each in self._signer.attesters
        }
        if attested:
            yield from self._lag("attestation", "attested", size, attested, ["attester"])
        yield from self._lag("projection", "projected", size, {(): projected + 1})
        webhooks: dict[tuple[str, ...], int] = {
            (name,): delivered[name] + 1 for name in self._destinations if name in delivered
        }
        if webhooks:
            yield from self._lag("webhook", "delivered", size, webhooks, ["destination"])
            yield self._disabled_webhooks()

    def _disabled_webhooks(self) -> Metric:
        gauge = GaugeMetricFamily(
            "onrecord_webhook_disabled", "1 if it has answered 410.", labels=["destination"]
        )
        disabled = cursors.disabled(self._ledger)
        for name in self._destinations:
            gauge.add_metric([name], name in disabled)
        return gauge

    def _queue(self) -> tuple[int, int | None]:
        oldest = select(func.min(extractions.c.position)).where(extractions.c.status == "pending")
        with read_transaction(self._ledger.database) as connection:
            depth = queue_of(self._ledger).count(connection, Priority.BULK)
            return depth, connection.scalar(oldest)

    def _lag(
        self,
        name: str,
        done: str,
        size: int,
        counts: dict[tuple[str, ...], int],
        labels: Sequence[str] = (),
    ) -> Iterator[Metric]:
        """Lag gauges, in events and seconds. `counts` maps label values to events processed."""
        events = GaugeMetricFamily(
            f"onrecord_{name}_lag_events", f"Events not yet {done}.", labels=labels
        )
        seconds = GaugeMetricFamily(
            f"onrecord_{name}_lag_seconds",
            f"The age of the oldest event not yet {done}.",
            labels=labels,
        )
        for values, count in counts.items():
            events.add_metric(values, max(0, size - count))
            seconds.add_metric(values, self._age(count) if count < size else 0)
        yield from (events, seconds)

    def _age(self, position: int) -> float:
        [envelope] = self._ledger.read(position - 1, 1)
        then = datetime.fromisoformat(envelope.clock or envelope.time)
        return max(0, (datetime.now(UTC) - then).total_seconds())
