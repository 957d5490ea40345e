import pytest

from app.queue.protocol import Job
from ledger.format.events import UploadRefused
from tests.app.api.conftest import Client, problem
from tests.harness import ANSWER, BILL, TEXT


def test_a_document_is_accepted_then_concluded_and_explained(any_harness):
    with Client(any_harness) as client:
        sent = client.post(
            "/v1/documents?extractor=bill&wait=60",
            files={"file": ("café.txt", TEXT.encode("utf-16"))},
            data={"reference": "A-1", "metadata": '{"branch": 7}'},
        )
        location, document = sent.headers["Location"], sent.json()

        assert (sent.status_code, location) == (202, f"/v1/documents/{document['document_id']}")
        assert document["conclusions"][0]["status"] in ("accepted", "needs_review")
        assert [document[key] for key in ("file_name", "reference", "metadata")] == [
            "café.txt",
            "A-1",
            {"branch": 7},
        ]
        assert client.get(location).json() == document
        assert client.get(f"{location}/text").text == TEXT
        assert client.get(f"{location}/file").content == TEXT.encode("utf-16")
        explanation = client.get(f"{location}/explanation").json()
        assert explanation["conclusions"] == document["conclusions"]
        extraction_id = explanation["extractions"][0]["extraction_id"]
        assert (
            client.post(f"/v1/extractions/{extraction_id}/replay").json()["verdict"] == "identical"
        )


def test_a_wait_that_runs_out_still_accepts_the_document(client):
    sent = client.upload(wait=0.05)
    assert (sent.status_code, sent.json()["conclusions"][0]["status"]) == (202, "pending")


def test_a_raw_body_is_taken_as_it_is_whatever_its_declared_type(client):
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    location = client.upload("Total=9.00&a+b%20", as_curl_sends).headers["Location"]
    assert client.get(f"{location}/text").text == "Total=9.00&a+b%20"

    czech = {"Content-Type": "text/plain; charset=windows-1250"}
    location = client.upload("9 Kč".encode("cp1250"), czech).headers["Location"]
    assert client.get(f"{location}/text").text == "9 Kč"


def test_a_repeated_request_gives_the_same_document(client):
    key = {"Idempotency-Key": "k"}
    first, second = client.upload(headers=key), client.upload(headers=key)
    assert (second.status_code, second.json()) == (202, first.json())
    assert problem(client.upload("Other", key)) == (422, "idempotency_mismatch")


@pytest.mark.parametrize(
    ("content", "params", "expected"),
    [
        (b"", {}, (422, "empty")),
        (bytes(range(256)) * 8, {}, (415, "unsupported_format")),
        (TEXT, {"extractor": "nope"}, (404, "unknown_extractor")),
        (TEXT, {"extractor": "\x00"}, (404, "unknown_extractor")),
        (TEXT, {"locale": "klingon"}, (422, "unknown_locale")),
        (TEXT, {"wait": "nan"}, (422, "invalid_request")),
        (TEXT, {"metadata": "[]"}, (422, "invalid_request")),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else "",
)
def test_bad_input_is_a_problem_and_stores_only_its_code(client, content, params, expected):
    head = client.harness.head
    assert problem(client.upload(content, **params)) == expected
    stored = [each.event for each in client.harness.ledger.read(head)]
    assert stored == ([] if "wait" in params else [UploadRefused(code=expected[1])])


@pytest.mark.parametrize(
    "files",
    [
        {"upload": ("a", b"a")},
        [("file", ("a", b"a"))] * 2,
        {"file": ("a", b"a"), "locale": (None, "de")},
        [("file", ("a", b"a")), ("reference", (None, "A")), ("reference", (None, "B"))],
    ],
)
def test_no_part_of_a_form_is_silently_dropped(client, files):
    assert problem(client.post("/v1/documents?extractor=bill", files=files)) == (
        422,
        "invalid_request",
    )


def test_a_form_that_is_cut_short_is_refused(client):
    form = {"files": [("file", ("a", TEXT)), ("reference", (None, "Café"))]}
    whole = client.build_request("POST", "/", **form)
    body, headers = whole.read(), {"Content-Type": whole.headers["Content-Type"]}

    assert problem(client.upload(body[:-10], headers)) == (422, "invalid_request")
    assert client.upload(body, headers).json()["reference"] == "Café"


@pytest.mark.parametrize("value", ["*=idna''a", "*=a%00''a", "*0=a; {0}*=b"])
def test_a_header_that_cannot_be_decoded_is_refused(client, value):
    named = {"Content-Disposition": f"attachment; filename{value.format('filename')}"}
    assert problem(client.upload(headers=named)) == (422, "invalid_request")
    typed = f"text/plain; charset{value.format('charset')}"
    assert client.upload(headers={"Content-Type": typed}).status_code < 500
    form = client.post("/v1/documents?extractor=bill", files={"file": ("a", TEXT, typed)})
    assert form.status_code < 500


def test_a_file_is_never_served_as_a_page(client):
    name = 'a"\r\nSet-Cookie: b.html'
    got = client.get(f"/v1/documents/{client.harness.send(file_name=name).document_id}/file")

    assert got.headers["content-type"] == "application/octet-stream"
    assert got.headers["content-disposition"].endswith("a%22%0D%0ASet-Cookie%3A%20b.html")
    assert got.headers["x-content-type-options"] == "nosniff"


def test_pages_show_one_moment_with_nothing_skipped_or_repeated(client):
    ids = [client.harness.send().document_id for _ in range(5)]
    seen, params = [], {"limit": 2}
    while params.get("cursor", True):
        page = client.get("/v1/documents", params=params).json()
        seen += [item["document_id"] for item in page["items"]]
        params["cursor"] = page["next_cursor"]
        client.harness.send()
    assert seen == ids


def test_the_feed_gives_every_event_in_order(client):
    client.harness.extract()
    page = client.get("/v1/events?after=1&limit=3").json()

    assert ([item["position"] for item in page["items"]], page["next_cursor"]) == ([2, 3, 4], "4")
    assert page["items"][0]["envelope"].encode() == client.harness.ledger.read(1, 1)[0].raw
    assert client.get("/v1/events?after=1&cursor=4").json()["items"][0]["position"] == 5


def test_an_extractor_is_registered_or_its_mistake_is_located(client):
    added = client.post("/v1/extractors", content=BILL.replace("bill", "claim"))
    assert (added.status_code, added.json()["version"]) == (201, 1)
    assert {"claim", "receipt"} <= {
        each["name"] for each in client.get("/v1/extractors").json()["items"]
    }

    wrong = client.post("/v1/extractors", content=BILL.replace("type: date", "type: dat"))
    assert problem(wrong) == (422, "invalid_extractor")
    assert "line 8" in wrong.json()["detail"] and "date" in wrong.json()["detail"]


def test_the_life_of_a_conclusion(client):
    harness = client.harness
    document_id = harness.extract(answer=ANSWER | {"total": "50.00"})
    url, why = f"/v1/documents/{document_id}", {"reason": "Because."}
    first = harness.conclusion(document_id)
    seen = why | {"revision": first.revision}

    assert client.post(f"{url}/decisions", json={"action": "paid"}).status_code == 201
    corrected = client.post(f"{url}/corrections", json=seen | {"fields": {"total": "9.00"}}).json()
    assert problem(client.post(f"{url}/approvals", json=seen)) == (409, "stale_revision")
    assert client.post(f"{url}/approvals", json=why | {"revision": corrected["revision"]}).json()[
        "approved"
    ]
    assert client.get("/v1/impact").json()["items"][0]["decisions"][0]["changed_since"] == ["total"]
    then = client.get(f"{url}/explanation", params={"as_of": first.revision, "field": "total"})
    assert then.json()["answers"][0]["value"] == "50.00"

    [job] = client.post("/v1/extractions?value=total=9", json={"candidate": True}).json()["items"]
    harness.run(Job(**job))
    assert not client.get("/v1/diff", params={"left": document_id}).json()["items"][0]["same"]
    promoted = client.post(f"/v1/extractions/{job['extraction_id']}/promotion", json=why).json()
    assert promoted["extraction_id"] == job["extraction_id"]
    assert client.post(f"{url}/parses").json()["changed"] is False
    assert '"9.00"' in client.get("/v1/export?format=csv").text

    hold = client.post(f"{url}/holds", json=why).json()["hold_id"]
    assert problem(client.post(f"{url}/erasure", json=why)) == (409, "on_hold")
    client.post(f"{url}/holds/{hold}/release", json=why).raise_for_status()
    assert client.post(f"{url}/erasure", json=why).json()["scrubbed"]
    assert (
        problem(client.get(f"{url}/file")) == problem(client.get(f"{url}/text")) == (410, "erased")
    )
    assert client.post("/v1/verification").json()["verified"]
    assert client.get("/v1/drift").json()["drifted"] == []


def test_a_retired_model_turns_documents_away(harness, tiny):
    with Client(harness) as client:
        document_id = client.upload(wait=60).json()["document_id"]
        other = client.post(f"/v1/documents/{document_id}/extractions", json={"model": "other"})
        assert problem(other) == (409, "other_model")

        client.post("/v1/models/retirement", json={"model": str(tiny), "reason": "Recalled."})
        assert problem(client.upload()) == (409, "model_retired")
        assert problem(client.get("/readyz")) == (503, "not_ready")


@pytest.mark.parametrize("model", ["", "a\x00b", "typo"])
def test_work_is_not_accepted_for_a_model_that_nothing_runs(client, model):
    url = f"/v1/documents/{client.harness.extract()}/extractions"
    assert problem(client.post(url, json={"model": model})) == (404, "unknown_model")


def test_a_misspelt_parameter_is_not_taken_for_an_absent_one(client):
    url, head = f"/v1/documents/{client.harness.extract()}", client.harness.head
    for response in (
        client.get(f"{url}/explanation?asof=5"),
        client.get(f"{url}?as_of=5"),
        client.upload(local="de_DE"),
        client.post("/v1/extractions?refrence=A", json={}),
        client.post("/v1/extractions", json={}),
    ):
        assert problem(response) == (422, "invalid_request")
    assert client.get("/v1/documents?as_of=2999-01-01").json()["position"] == head


def test_of_a_repeated_parameter_none_is_dropped(client):
    client.harness.extract(reference="A")
    for twice in ("reference=A&reference=B", "value=total=8&value=total=9"):
        assert problem(client.post(f"/v1/extractions?{twice}", json={})) == (422, "invalid_request")
    assert client.get("/v1/documents?value=total=9&value=shop=Quince Cafe").status_code == 200


def test_a_raw_upload_keeps_its_name(client):
    named = {"Content-Disposition": 'attachment; filename="réçu.txt"'.encode()}
    assert client.upload(headers=named).json()["file_name"] == "réçu.txt"
