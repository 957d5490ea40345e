"""A running process that meets a newer onrecord's event says to upgrade, and gives up its work."""

import asyncio

import pytest

from app.state.subscription import EventSubscription
from app.webhooks import cursors
from app.webhooks.destinations import Destination
from app.webhooks.sender import WebhookSender
from onrecord.errors import LedgerTooNewError
from tests.app.api.conftest import Client, problem
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.e2e.conftest import eventually
from tests.ledger.facts import append_unknown_event


def test_a_subscription_never_passes_the_event(harness):
    subscription = EventSubscription(harness.ledger)
    append_unknown_event(harness.ledger, "doc")
    for _ in range(2):
        with pytest.raises(LedgerTooNewError, match="Upgrade"):
            asyncio.run(subscription.poll())


def test_a_webhook_sender_leaves_its_cursor_to_a_newer_server(harness):
    cursors.enrol(harness.ledger, "erp")
    position = harness.head
    append_unknown_event(harness.ledger, "doc")
    sender = WebhookSender(harness.ledger, Destination("erp", "", ()), client=None)
    with pytest.raises(LedgerTooNewError, match="Upgrade"):
        asyncio.run(sender.deliver())
    assert cursors.claim(harness.ledger, "erp", "newer") == position


def test_a_server_becomes_unready(harness):
    with Client(harness, with_engine=False) as client:
        assert client.get("/readyz").status_code == 200
        append_unknown_event(harness.ledger, "doc")
        eventually(lambda: client.get("/readyz").status_code != 200, seconds=30)
        unready = client.get("/readyz")
    assert problem(unready) == (503, "not_ready") and "Upgrade" in unready.text


def test_a_worker_that_claims_such_a_document_stops_claiming_and_renewing(harness, monkeypatch):
    worker, renewals = harness.service.worker, []
    harness.service.prepare_worker()
    append_unknown_event(harness.ledger, harness.send().document_id)

    async def renew():
        renewals.append(worker.too_new)

    async def work():
        async with worker.serve_queue(EventSubscription(harness.ledger)), asyncio.timeout(60):
            while not worker.too_new:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.1)
            assert not worker._routes()

    monkeypatch.setattr("app.queue.protocol.RENEW_SECONDS", 0.01)
    monkeypatch.setattr(worker.leases, "renew_leases", renew)
    asyncio.run(work())
    assert "Upgrade" in worker.too_new.detail and set(renewals) == {None}


def test_the_worker_command_exits(harness, onrecord, monkeypatch):  # noqa: F811
    def subscribe(ledger):
        subscription = EventSubscription(ledger)
        append_unknown_event(ledger, "doc")
        return subscription

    monkeypatch.setattr("app.cli.commands.operations.serve.EventSubscription", subscribe)
    monkeypatch.setattr("app.cli.commands.operations.serve.configure_logs", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert "Upgrade" in onrecord("worker", status=1).err.splitlines()[-1]
