"""Bodies that are too large, too slow or too many, over a real socket."""

import http.client
import json
import re
import select
import socket
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx2
import pytest

from app import site
from app.http import ingestion, limits
from app.http.auth import authenticator
from app.records.catalog.principals import create_key
from tests.app.api.conftest import listening, problem
from tests.e2e.conftest import PATIENCE_SECONDS, eventually
from tests.harness import TEXT

MIB = 2**20
UPLOAD = "/v1/documents?extractor=bill"
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
JSON = {"Content-Type": "application/json"}
FILE_PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
# A path, the headers for it, and how its body begins.
BODIES = {
    "raw": (UPLOAD, {}, b"a"),
    "form": (UPLOAD, FORM, FILE_PART),
    "console": ("/console/documents?extractor=bill", FORM, FILE_PART),
    "json": ("/v1/keys", JSON, b'{"name": "'),
    "extractor": ("/v1/extractors", {}, b"name: "),
    "sign-in": ("/", {"Content-Type": "application/x-www-form-urlencoded"}, b"key="),
}


@pytest.fixture
def web(harness):
    """A client with both a key and the console's session."""
    key = create_key(harness.ledger, "admin", None, actor=harness.actor).key
    options = {"timeout": PATIENCE_SECONDS, "follow_redirects": True, "trust_env": False}
    with listening(harness) as url, httpx2.Client(base_url=url, **options) as client:
        page = client.post("/", data={"key": key, "csrf": token(client.get("/"))})
        client.headers.update({"Authorization": f"Bearer {key}", "X-CSRF-Token": token(page)})
        yield client


def token(page):
    return re.search(r'name="csrf" value="(.*?)"', page.text)[1]


def connect(web):
    return socket.create_connection((web.base_url.host, web.base_url.port), PATIENCE_SECONDS)


@contextmanager
def start_upload(web, kind, length):
    """A request whose headers have been sent, with the first bytes of its body."""
    path, headers, start = BODIES[kind]
    all_ = dict(web.build_request("POST", path, headers=headers).headers)
    if kind == "sign-in":
        del all_["x-csrf-token"]
    all_["content-length"] = length
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in all_.items())]
    with connect(web) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + start)
        yield connection


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read()).get("code")


def has_responded(connection, seconds):
    return bool(select.select([connection], [], [], seconds)[0])


def test_a_declared_excess_is_refused_before_it_is_sent(web, harness):
    for kind in BODIES:
        with start_upload(web, kind, 200 * MIB) as connection:
            assert answer(connection) == (413, "too_large"), kind
    assert [each.event.code for each in harness.ledger.about("refusals")] == ["too_large"] * 3


def test_an_undeclared_excess_is_refused_without_being_held_in_memory(web, harness, monkeypatch):
    monkeypatch.setattr(authenticator, "MAX_FILE_BYTES", 16 * MIB)
    head, piece = harness.head, b"a" * 2**16
    web.post(UPLOAD)  # What a first request loads is not the body.
    tracemalloc.start()
    try:
        for kind, (path, headers, start) in BODIES.items():
            chunks = iter([start, *[piece] * (18 * MIB // len(piece))])
            request = web.build_request("POST", path, headers=headers, content=chunks)
            if kind == "sign-in":
                del request.headers["X-CSRF-Token"]
            assert problem(web.send(request)) == (413, "too_large"), kind
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * MIB
    assert [each.event.code for each in harness.ledger.read(head)] == ["empty", *["too_large"] * 3]


def test_a_body_that_stalls_or_trickles_is_refused(web, monkeypatch):
    monkeypatch.setattr(limits, "GRACE_SECONDS", 1)

    def refusal(kind, drip):
        with start_upload(web, kind, 50_000) as connection:
            while not has_responded(connection, 0.3):
                connection.sendall(drip)
            return answer(connection)

    cases = [(kind, drip) for kind in BODIES for drip in (b"", b"a")]
    with ThreadPoolExecutor(len(cases)) as pool:
        assert set(pool.map(refusal, *zip(*cases, strict=True))) == {(408, "too_slow")}


def test_neither_a_steady_sender_nor_a_long_wait_is_taken_for_a_stall(web, monkeypatch):
    monkeypatch.setattr(limits, "GRACE_SECONDS", 2)
    piece = b"total 9.00\n" * 1000
    with ThreadPoolExecutor(1) as pool, start_upload(web, "raw", 1 + 25 * len(piece)) as connection:
        waiting = pool.submit(web.post, f"{UPLOAD}&wait=2.5", content=TEXT)
        for _ in range(25):
            assert not has_responded(connection, 0.1)
            connection.sendall(piece)
        assert answer(connection) == (202, None) and waiting.result().status_code == 202


def test_a_connection_that_never_finishes_a_request_is_closed(web, monkeypatch):
    monkeypatch.setattr(limits, "GRACE_SECONDS", 1)
    with (
        connect(web) as silent,
        connect(web) as heading,
        start_upload(web, "raw", 200 * MIB) as refused,
    ):
        heading.sendall(b"GET /healthz HTTP/1.1\r\nHost: ")
        assert answer(refused) == (413, "too_large")
        refused.sendall(b"a")
        assert silent.recv(1) == heading.recv(1) == refused.recv(1) == b""


def test_an_upload_that_a_shutdown_cuts_off_is_told_to_come_back(harness, monkeypatch):
    monkeypatch.setattr(site, "SHUTDOWN_SECONDS", 0.1)
    key = create_key(harness.ledger, "writer", None, actor=harness.actor).key
    headers = {"Authorization": f"Bearer {key}", "Expect": "100-continue"}
    with ExitStack() as stack:
        with listening(harness) as url, httpx2.Client(base_url=url, headers=headers) as web:
            connection = stack.enter_context(start_upload(web, "raw", 50_000))
            assert has_responded(connection, PATIENCE_SECONDS)
        assert answer(connection) == (503, "not_ready")


def test_uploads_past_the_room_for_them_are_told_to_come_back(web, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPOOLED_BYTES", 1000)
    most = b"a" * 600
    with start_upload(web, "raw", 2000) as one, start_upload(web, "raw", 2000) as other:
        one.sendall(most)
        other.sendall(most)
        # Either may come second. Once it is refused, the first is known to hold the room.
        [second], _, _ = select.select([one, other], [], [], PATIENCE_SECONDS)
        assert answer(second) == (429, "too_many_uploads")
        refused = web.post(UPLOAD, content=most)
        assert problem(refused) == (429, "too_many_uploads") and refused.headers["Retry-After"]
    eventually(lambda: web.post(UPLOAD, content=most).status_code == 202)


def test_large_files_take_turns_in_memory_and_small_ones_go_by(web, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOADED_BYTES", 50_000)
    monkeypatch.setattr(limits, "SMALL_FILE_BYTES", 1000)
    submit, loaded, finish = ingestion.read_submission, [], threading.Event()

    def slow_submit(file, **label):
        if len(file) > len(TEXT):
            loaded.append(len(file))
            finish.wait(PATIENCE_SECONDS)
        return submit(file, **label)

    monkeypatch.setattr(ingestion, "read_submission", slow_submit)
    with ThreadPoolExecutor(6) as pool:
        large = [pool.submit(web.post, UPLOAD, content="a " * 10_000) for _ in range(6)]
        eventually(lambda: len(loaded) >= 2)
        small, num_loaded = web.post(UPLOAD, content=TEXT), len(loaded)
        finish.set()
        assert {each.result().status_code for each in large} == {small.status_code} == {202}
    assert num_loaded == 2
