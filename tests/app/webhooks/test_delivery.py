import base64
import json
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from pydantic import SecretStr
from standardwebhooks import Webhook, WebhookVerificationError
from structlog.testing import capture_logs

from app.queue import expiry
from app.records.documents import retention, review
from app.settings import Settings
from app.webhooks import cursors, sender
from app.webhooks.destinations import read_destinations
from tests.app.api.conftest import Client, scrape_metrics
from tests.e2e.conftest import eventually
from tests.harness import ANSWER, refused

SECRET, NEXT_SECRET, WRONG_SECRET = (
    f"whsec_{base64.b64encode(bytes([number]) * 32).decode()}" for number in range(3)
)
HANG = 0


class Delivery(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def message(self):
        return Webhook(SECRET).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """Answers with each of `script` in turn, and then with `status`."""

    def __init__(self, script=(), status=204, headers=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.status, self.headers = list(script), status, dict(headers)
        self.heard, self.released = [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/hook?token=hush"

    def documents(self):
        return [each.message["data"]["document_id"] for each in self.heard]

    def wait_for(self, document_id):
        eventually(lambda: document_id in self.documents())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status = receiver.script.pop(0) if receiver.script else receiver.status
        receiver.heard.append(Delivery(self.path, dict(self.headers), body))
        if status == HANG:
            receiver.released.wait()
            return
        self.send_response(status)
        for name, value in receiver.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(sender, "BATCH_EVENTS", 4)
    monkeypatch.setattr(sender, "FIRST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(sender, "LAST_PAUSE_SECONDS", 0.2)
    with ExitStack() as stack:

        def start(*script, **more):
            started = stack.enter_context(Receiver(script, **more))
            threading.Thread(target=started.serve_forever, args=[0.02]).start()
            stack.callback(started.shutdown)
            stack.callback(started.released.set)
            return started

        yield start


def serving(harness, *urls, secret=SECRET):
    given = {"webhook_urls": " ".join(urls), "webhook_secret": SecretStr(secret)}
    harness.service.settings = harness.service.settings.model_copy(update=given)
    return Client(harness, with_engine=False)


def test_a_documents_life_is_told_in_order_signed_and_by_ids_alone(any_harness, receiver):
    harness, erp = any_harness, receiver()
    harness.extract()  # Before the destination existed.
    with serving(harness, erp.url, secret=f"{NEXT_SECRET} {SECRET}"):
        id_ = harness.extract(answer=ANSWER | {"total": "50.00"}, reference="Quince")
        corrected = harness.correct(id_, total="9.00")
        harness.reextract(id_, answer="{")
        candidate = harness.reextract(id_, candidate=True)
        review.promote(harness.ledger, candidate, "Better.", actor=harness.actor)
        retention.withdraw(harness.ledger, id_, "Wrong file.", actor=harness.actor)
        retention.reinstate(harness.ledger, id_, "Right file.", actor=harness.actor)
        harness.erase(id_)
        eventually(lambda: erp.heard and erp.heard[-1].message["type"] == "document.erased")

    messages = [each.message for each in erp.heard]
    assert [(each["type"], each["data"].get("cause")) for each in messages] == [
        ("conclusion.ready", "extracted"),
        ("conclusion.changed", "corrected"),
        ("extraction.failed", None),
        ("candidate.ready", None),
        ("conclusion.changed", "promoted"),
        ("document.withdrawn", None),
        ("document.reinstated", None),
        ("document.erased", None),
    ]
    assert messages[1]["timestamp"] == harness.ledger.read(corrected.revision - 1, 1)[0].time
    assert messages[1]["data"] == {
        "document_id": id_,
        "position": corrected.revision,
        "extractor": "bill",
        "extraction_id": corrected.extraction_id,
        "status": corrected.status,
        "cause": "corrected",
    }
    assert "Quince" not in json.dumps(messages)
    assert len({each.headers["webhook-id"] for each in erp.heard}) == len(messages)
    first = erp.heard[0]
    assert Webhook(NEXT_SECRET).verify(first.body, first.headers) == messages[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(WRONG_SECRET).verify(first.body, first.headers)


def test_a_notice_is_repeated_until_it_is_taken_and_never_redirected(
    harness, receiver, monkeypatch
):
    monkeypatch.setattr(sender, "ATTEMPT_SECONDS", 2)
    elsewhere = receiver()
    erp = receiver(500, 307, HANG, 404, headers={"Location": elsewhere.url})
    with capture_logs() as logs, serving(harness, f"erp={erp.url}"):
        first, second = harness.extract(), harness.extract()
        erp.wait_for(second)

    assert erp.documents() == [first] * 5 + [second] and not elsewhere.heard
    assert len({(each.headers["webhook-id"], each.body) for each in erp.heard[:5]}) == 1
    failures = [each for each in logs if each.get("destination") == "erp"]
    causes = [each["cause"] for each in failures]
    assert causes == ["status 500", "status 307", "TimeoutError", "status 404"]
    assert failures[0]["seconds"] < failures[3]["seconds"] and "hush" not in str(logs)


def test_a_2xx_counts_even_if_its_body_never_comes(harness, receiver):
    erp = receiver(status=200, headers={"Content-Length": "2"})
    with serving(harness, erp.url):
        ids = [harness.extract(), harness.extract()]
        eventually(lambda: len(erp.heard) >= 2)
    assert erp.documents() == ids


def test_a_destination_that_asks_for_a_pause_gets_it_up_to_the_longest(harness, receiver):
    erp = receiver(429, headers={"Retry-After": "3600"})
    with capture_logs() as logs, serving(harness, erp.url):
        harness.extract()
        eventually(lambda: len(erp.heard) == 2)
    pauses = [each["seconds"] for each in logs if "destination" in each]
    assert pauses == [sender.LAST_PAUSE_SECONDS]


def test_a_dead_destination_holds_up_no_other_and_hears_all_after_a_restart(harness, receiver):
    dead, live = receiver(status=HANG), receiver()
    with serving(harness, f"dead={dead.url}", live.url) as client:
        ids = [harness.extract(), harness.extract()]
        live.wait_for(ids[1])
        dead.wait_for(ids[0])
        undelivered = harness.head - harness.conclusion(ids[0]).revision + 1
        assert scrape_metrics(client)["onrecord_webhook_lag_events", "dead"] >= undelivered
        assert "hush" not in client.get("/metrics").text + str(cursors.positions(harness.ledger))
    ids.append(harness.extract())

    moved = receiver()
    with serving(harness, f"dead={moved.url}", live.url) as client:
        moved.wait_for(ids[2])
        live.wait_for(ids[2])
        eventually(lambda: scrape_metrics(client)["onrecord_webhook_lag_events", "dead"] == 0)
    assert moved.documents() == ids and list(dict.fromkeys(live.documents())) == ids


def test_of_several_servers_one_delivers(any_harness, receiver):
    erp = receiver()
    with serving(any_harness, erp.url), serving(any_harness, erp.url):
        ids = [any_harness.extract() for _ in range(3)]
        erp.wait_for(ids[-1])
    assert erp.documents() == ids


@pytest.mark.parametrize("seconds", [cursors.LEASE_SECONDS, -365 * 86_400])
def test_a_killed_servers_cursor_is_taken_over_and_it_cannot_move_it_back(
    any_harness, monkeypatch, seconds
):
    """Once its lease has ended, or if that was taken under a fast clock."""
    ledger, start = any_harness.ledger, any_harness.head
    cursors.enrol(ledger, "erp")
    any_harness.send()
    assert cursors.claim(ledger, "erp", "first") == start
    assert cursors.claim(ledger, "erp", "second") is None

    now_ms = expiry.now_ms
    monkeypatch.setattr(expiry, "now_ms", lambda connection: now_ms(connection) + seconds * 1000)
    assert cursors.claim(ledger, "erp", "second") == start
    assert cursors.advance(ledger, "erp", "second", start + 2)
    assert not cursors.advance(ledger, "erp", "first", start + 1)
    assert cursors.positions(ledger) == {"erp": start + 2}


@pytest.mark.parametrize(
    ("urls", "secret", "named"),
    [
        ("https://erp.example/hush", None, "needs ONRECORD_WEBHOOK_SECRET"),
        ("https://erp.example", "hush" * 16, "SECRET must be"),
        ("https://erp.example", "whsec_hush", "SECRET must be"),
        ("https://erp.example", "whsec_hush é", "SECRET must be"),
        ("https://erp.example, erp.example/hush", SECRET, "Item 2"),
        ("ftp://erp.example/hush", SECRET, "Item 1"),
        ("https://erp.example:hush/", SECRET, "Item 1"),
        ("https://[hush/", SECRET, "Item 1"),
        ("a=https://erp.example/hush a=https://crm.example", SECRET, "repeats"),
        ("a=https://a.example b=https://b.example/hush", f"a={SECRET}", "Item 2"),
        ("a=https://a.example", f"{SECRET} hush={SECRET}", "has a name"),
    ],
)
def test_a_bad_setting_is_named_but_not_repeated(urls, secret, named):
    with refused("invalid_setting") as caught:
        read_destinations(Settings(webhook_urls=urls, webhook_secret=secret))
    assert named in caught.value.detail and "hush" not in caught.value.detail


def test_a_destination_with_its_own_secrets_is_signed_with_no_other(harness, receiver):
    erp, crm = receiver(), receiver()
    secrets = f"erp={NEXT_SECRET} {WRONG_SECRET} erp={SECRET}"
    with capture_logs() as logs, serving(harness, f"erp={erp.url}", crm.url, secret=secrets):
        harness.extract()
        eventually(lambda: erp.heard and crm.heard)

    def verifies(delivery, secret):
        with suppress(WebhookVerificationError):
            return bool(Webhook(secret).verify(delivery.body, delivery.headers))
        return False

    found = [
        [verifies(each.heard[0], secret) for secret in (SECRET, NEXT_SECRET, WRONG_SECRET)]
        for each in (erp, crm)
    ]
    assert found == [[True, True, False], [False, False, True]]
    assert not any("destinations" in each for each in logs)


def test_one_secret_still_serves_all_destinations_with_a_warning(harness, receiver):
    erp, crm = receiver(), receiver()
    with capture_logs() as logs, serving(harness, f"erp={erp.url}", f"crm={crm.url}"):
        id_ = harness.extract()
        erp.wait_for(id_), crm.wait_for(id_)
    assert [each["destinations"] for each in logs if "destinations" in each] == [["erp", "crm"]]


def test_the_padding_of_a_secret_is_not_taken_for_a_name():
    secret = f"whsec_{base64.b64encode(bytes(25)).decode()}"
    [found] = read_destinations(Settings(webhook_urls="https://a.example", webhook_secret=secret))
    assert found.secrets == (bytes(25),)


def test_a_410_disables_a_destination_until_it_is_enabled_or_moved(any_harness, receiver):
    harness, erp, live, moved = any_harness, receiver(410, 204, 410), receiver(), receiver()
    with serving(harness, f"erp={erp.url}", live.url) as client:
        first = harness.extract()
        eventually(lambda: scrape_metrics(client)["onrecord_webhook_disabled", "erp"] == 1)
    with serving(harness, f"erp={erp.url}", live.url):
        live.wait_for(second := harness.extract())
        assert erp.documents() == [first] and cursors.disabled(harness.ledger) == {"erp"}
        assert cursors.enable(harness.ledger, "erp")
        eventually(lambda: len(erp.heard) == 3 and cursors.disabled(harness.ledger))
    with serving(harness, f"erp={moved.url}") as client:
        moved.wait_for(second)
        assert scrape_metrics(client)["onrecord_webhook_disabled", "erp"] == 0
    assert (erp.documents(), moved.documents()) == ([first, first, second], [second])
