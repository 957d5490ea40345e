"""The Python client, against the real API and its OpenAPI document."""

import json
import re
import subprocess
import sys
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from pydantic import BaseModel, ConfigDict

import onrecord.client
from app.api.server import create_api
from app.queue.protocol import Job
from app.records.catalog import extractors
from app.records.catalog.principals import create_key
from onrecord import Client, ClientError
from onrecord.client import client as operations
from onrecord.client import transport
from tests.app.api.conftest import Client as Server
from tests.app.api.conftest import listening
from tests.harness import ANSWER, TEXT

ROOT = Path(__file__).parents[2]
FILE = TEXT.encode()


class Receipt(BaseModel):
    model_config = ConfigDict(strict=True)

    shop: str
    date: date
    total: Decimal
    tip: Decimal = Decimal(0)
    note: str | None


class Network:
    """Passes requests to the real API. A fault replaces the response, once the API has acted."""

    def __init__(self, harness):
        self.server = Server(harness, with_engine=False)
        self.key = self.server.headers.pop("Authorization").removeprefix("Bearer ")
        self.requests, self.faults, self.pauses = [], [], []

    def client(self, **options):
        http = httpx2.Client(transport=httpx2.MockTransport(self.handle))
        return Client("http://testserver/", self.key, http=http, **options)

    def handle(self, request):
        self.requests.append(request)
        response = self.server.request(
            request.method, request.url, headers=request.headers, content=request.read()
        )
        if self.faults:
            if isinstance(fault := self.faults.pop(0), Exception):
                raise fault
            return fault
        return httpx2.Response(
            response.status_code, headers=response.headers, content=response.content
        )


@pytest.fixture
def network(harness, monkeypatch):
    made = Network(harness)
    monkeypatch.setattr(transport, "time", SimpleNamespace(sleep=made.pauses.append))
    return made


def while_it_sleeps(monkeypatch, action):
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: action())
    monkeypatch.setattr(operations, "time", clock)


def error_of(call, *arguments, **options):
    with pytest.raises(ClientError) as caught:
        call(*arguments, **options)
    return caught.value


def test_the_readmes_five_lines_run(harness, monkeypatch, capsys):
    [lines] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert len([line for line in lines.splitlines() if line]) == 5
    monkeypatch.setenv("KEY", create_key(harness.ledger, "writer", None, actor=harness.actor).key)
    monkeypatch.chdir(ROOT)
    with listening(harness, with_engine=True) as url:
        exec(lines.replace("http://127.0.0.1:8000", url), names := {"__name__": "readme"})
        names["client"].close()
    bill, text = names["bill"], (ROOT / "app/cli/samples/bakery.txt").read_text()
    total = bill.fields["total"]
    assert isinstance(bill.data, names["Bill"]) and bill.data.total == Decimal(total.value)
    assert text[total.evidence[0].start : total.evidence[0].end] == total.quote
    assert f"{bill.data.total} (Evidence(" in capsys.readouterr().out


def test_every_operation_works_and_sends_only_what_openapi_describes(harness, network, monkeypatch):
    client = network.client()
    label = {
        "reference": "Ä/1",
        "metadata": {"day": date(2031, 3, 4), "n": 1},
        "file_name": "é.txt",
    }
    pending = client.extract(FILE, Receipt, locale="en_GB", wait=0, password="unused", **label)
    id_ = pending.document_id
    assert error_of(lambda: pending.data).code == "not_concluded"
    assert extractors.resolve(harness.ledger, "receipt").registered.event.built_in

    job, answer = Job(id_, pending.extraction_id), ANSWER | {"tip": None, "note": None}
    while_it_sleeps(monkeypatch, lambda: harness.run(job, answer))
    read = client.conclusion(id_, Receipt, wait=60)
    assert read.data == Receipt(
        shop="Quince Cafe", date=date(2023, 3, 14), total=Decimal("9.00"), note=None
    )
    [where] = read.fields["total"].evidence
    assert TEXT[where.start : where.end] == "9.00"

    unfit = client.correct(read, {"shop": None}, reason="Unsure.")
    assert "shop: Field required" in error_of(lambda: unfit.data).detail
    stale = error_of(client.approve, read, reason="Seen.")
    assert (stale.status, stale.code, network.pauses) == (409, "stale_revision", [])
    changes = {"shop": "Quince", "total": Decimal("50.00"), "date": date(2023, 3, 15)}
    done = client.approve(client.correct(unfit, changes, reason="Misread."), reason="Seen.")
    assert done.approved and done.data.model_dump(include=set(changes)) == changes
    assert client.explain(id_, field="total").answers[0].decided_by == "person"
    assert client.explain(id_, as_of=read.revision).conclusions[0].data["total"] == "9.00"

    filters = {"reference": "Ä/1", "status": "accepted", "extractor": "receipt", "state": "any"}
    filters |= {"since": date(2001, 1, 1), "until": "2999-01-01", "metadata": label["metadata"]}
    filters |= {"values": {"total": Decimal(50)}, "text": "QUIN"}
    filters |= {"ranges": {"total": (1e-7, Decimal("5E+1")), "date": (date(2023, 3, 15), None)}}
    assert filters.keys() == operations.Filters.__annotations__.keys()
    [found] = client.documents(**filters)
    assert (found.file_name, found.metadata) == ("é.txt", {"day": "2031-03-04", "n": 1})
    for other in ({"text": "quinces"}, {"ranges": {"total": (None, 0)}}):
        assert not [*client.documents(**filters | other)]
    assert [*client.changes(**filters)][-1].conclusions[0].approved_by
    with pytest.raises(TypeError, match="'referenc'"):
        client.extract(FILE, Receipt, referenc="1")

    while_it_sleeps(monkeypatch, lambda: harness.erase(id_))
    followed = islice(client.changes(unfit.revision, follow=True), 3)
    causes = [(change.cause, len(change.conclusions)) for change in followed]
    assert causes == [("corrected", 1), ("approved", 1), ("erased", 0)]

    spec = network.server.app.openapi()
    for request in network.requests:
        path = request.url.path.replace(id_, "{document_id}")
        operation = spec["paths"][path][request.method.lower()]
        assert set(request.url.params) <= {each["name"] for each in operation.get("parameters", ())}
        if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            schema = spec["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
            assert (
                {*schema["required"]} <= {*json.loads(request.content)} <= {*schema["properties"]}
            )


def json_types(schema, schemas):
    """The types that a schema admits, down through arrays. A named object counts by its name."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        is_object = "properties" in schemas[name]
        return {name.partition("_")[0]} if is_object else json_types(schemas[name], schemas)
    if "anyOf" in schema:
        return {each for option in schema["anyOf"] for each in json_types(option, schemas)}
    if "items" in schema:
        return {("array", each) for each in json_types(schema["items"], schemas)}
    return {schema.get("type")}


def test_every_model_is_true_to_its_schema_in_openapi(harness):
    theirs = create_api(harness.service, with_engine=False).openapi()["components"]["schemas"]
    for name in set(onrecord.client.__all__) - {"Client", "ClientError"}:
        model = getattr(onrecord.client, name)
        schema = model.model_json_schema()
        ours = schema.get("$defs", {})
        for key, own in (schema.get("properties") or ours[name]["properties"]).items():
            sent = theirs[name]["properties"][key]
            assert json_types(own, ours) == json_types(sent, theirs), (name, key)
            assert not model.model_fields[key].is_required() or key in theirs[name]["required"]


def test_searches_and_the_feed_are_read_to_their_last_page(harness, network):
    ids = [harness.send().document_id for _ in range(101)]
    assert [each.document_id for each in network.client().documents()] == ids
    assert [each.document_id for each in network.client().changes()] == ids
    assert len(network.requests) == 4


def test_a_lost_answer_is_retried_under_one_key_and_retry_after_is_honoured(network):
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=200), usegmt=True)
    network.faults = [
        httpx2.ReadError("reset"),
        httpx2.Response(429, headers={"Retry-After": "40"}),
        httpx2.Response(503, headers={"Retry-After": later}),
    ]
    client = network.client()
    sent = client.extract(FILE, extractor="bill", wait=0)
    assert len({request.headers["Idempotency-Key"] for request in network.requests}) == 1
    assert [each.document_id for each in client.documents()] == [sent.document_id]
    backoff, seconds, until = network.pauses
    assert backoff < 2 and seconds == 40 and 100 < until <= 200
    assert client.extract(FILE, extractor="bill", wait=0).document_id != sent.document_id


def test_it_gives_up_with_the_cause(network):
    network.faults = [httpx2.Response(502, text="<h1>Bad gateway</h1>")] * 3
    error = error_of(network.client(retries=2).conclusion, "doc_1")
    assert (error.code, error.status, len(network.requests)) == ("server_unavailable", 502, 3)
    network.faults = [httpx2.Response(429, headers={"Retry-After": "3600"})]
    assert error_of(network.client().conclusion, "doc_1").retry_after == 3600
    error = error_of(network.client().conclusion, "doc_1?x")
    assert (error.code, bool(error.request_id), len(network.pauses)) == (
        "unknown_document",
        True,
        2,
    )
    with_charset = {"Content-Type": "application/problem+json; charset=utf-8"}
    network.faults = [httpx2.Response(409, headers=with_charset, text='{"code": "on_hold"}')]
    assert error_of(network.client().conclusion, "doc_1").code == "on_hold"
    assert error_of(Client("no-scheme", "key").conclusion, "doc_1").code == "usage"


def test_it_imports_none_of_the_server():
    program = "import sys; from onrecord import Client; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    loaded = {name.partition(".")[0] for name in done.stdout.split()}
    server = "app inference ledger projections fastapi starlette sqlalchemy numpy cryptography"
    assert "httpx2" in loaded and loaded.isdisjoint(server.split())
