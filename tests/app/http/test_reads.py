"""The record of reads: what it covers, what it shows, and what it survives."""

import io
import re
import time
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError, OperationalError

from app.audit.search.reads import find_reads
from app.audit.verify.integrity import verify_ledger
from app.records import reads
from app.records.documents.decisions import decide
from app.records.reads import ReadLog, seal
from ledger.database.connections import write_transaction
from ledger.store.reads import Read, append_reads
from onrecord.errors import VerificationError
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.console.conftest import Visitor, send_file
from tests.app.reading.samples import column, pdf
from tests.harness import ANSWER, BILL, TEXT

SECRET = b"Quince"
# A new GET route must leave a read, or be listed here as giving out no document's content.
NO_CONTENT = """
    list_schedules list_due get_retention
    check_health check_readiness get_metrics get_asset get_token front_page sign_in_page
    begin_sign_on finish_sign_on list_extractors list_models list_keys list_people list_heads
    list_control_changes list_reads list_events get_checkpoint get_verifier_key list_retired_keys
    get_inclusion_proof get_consistency_proof next_in_queue list_attesters check_projections
    ledger_page pack_page get_verification_status workspaces_page estimate_error_rate
    extractors_page editor_page accuracy_page
"""
# The parameters that a route needs in order to give content.
QUERIES = {
    "versions_page": "compare=1",
    "get_words": "left=0&top=0&right=1&bottom=1",
    "get_diff": "left={first}&right={second}",
    "get_impact impact_page": "extractor=bill@1",
    "summarise_diff": "left=bill@1&right=bill@2",
}
# The modules that load parts without leaving a read. None of them may hand content to a caller.
UNRECORDED = {
    "app/records/documents/flags.py",
    "app/records/documents/extraction/precedents.py",
    "app/records/documents/retention.py",
    "app/state/learning/heads.py",
    "projections/rows.py",
}


def get_routes(site):
    for via, app in (("api", site._api), ("console", site._console)):
        for path, methods in app.openapi()["paths"].items():
            if "get" in methods:
                yield via, re.sub("_console_.*|__get$", "", methods["get"]["operationId"]), path


def content_of(response):
    if not zipfile.is_zipfile(data := io.BytesIO(response.content)):
        return response.content
    with zipfile.ZipFile(data) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def recorded(harness, **filters):
    harness.service.reads.flush()
    return list(find_reads(harness.ledger, **filters))


def signed_in(harness, role="admin"):
    visitor = Visitor(harness)
    visitor.sign_in(role)
    visitor.headers["Authorization"] = f"Bearer {visitor.key.key}"
    return visitor


def some_reads(harness, number):
    log = ReadLog(harness.ledger)
    for each in range(number):
        log.add("key_1", "api", "get_file", [f"doc_{each}"])
    assert log.flush()


def verify(harness):
    return verify_ledger(harness.ledger, harness.service.signer)


def test_every_route_that_gives_content_leaves_a_read_and_no_event(harness):
    visitor = signed_in(harness)
    job = harness.run(send_file(harness, pdf(column(50, 50, *TEXT.splitlines()))))
    harness.approve(job.document_id)
    decide(harness.ledger, job.document_id, "paid", actor=harness.actor)
    harness.register(BILL.replace("30", "31"))
    second = harness.reextract(job.document_id, ANSWER | {"date": None}, extractor="bill@2")
    queries = {name: query for names, query in QUERIES.items() for name in names.split()}
    size, faults = harness.ledger.size(), []
    for via, name, path in get_routes(visitor.app):
        path = path.replace("{extractor_name}", "bill")
        path = re.sub("{.*?}", "1", path.replace("{document_id}", job.document_id))
        query = queries.get(name, "").format(first=job.extraction_id, second=second)
        before = len(recorded(harness))
        response = visitor.get(f"{path}?{query}", follow_redirects=False)
        new = recorded(harness)[: -before or None]
        found = {(x.actor_id, x.via, x.action, *x.documents) for x in new}
        if name in NO_CONTENT.split():
            is_right = SECRET not in content_of(response)
        else:
            is_right = found == {(visitor.key.key_id, via, name, job.document_id)}
        if not is_right:
            faults.append((name, response.status_code, found))
    assert not faults, "\n".join(map(str, faults))
    pack = visitor.post("/v1/packs", json={"since": "2001-01-01", "sample": 1, "seed": "s"})
    assert pack.is_success
    assert [x.documents for x in recorded(harness, action="make_pack")] == [(job.document_id,)]
    assert harness.ledger.size() == size


def test_only_known_modules_load_content_unrecorded():
    root = Path(__file__).parents[3]
    bypass = re.compile(r"intact_parts|\bparts\.c\.|FROM parts")
    files = (file for name in ("app", "projections") for file in (root / name).rglob("*.py"))
    found = {str(file.relative_to(root)) for file in files if bypass.search(file.read_text())}
    assert found == UNRECORDED


def test_a_read_names_precedents_and_outlives_an_erasure(harness):
    visitor, precedent = signed_in(harness), harness.extract()
    body = {"reason": "Seen.", "revision": harness.conclusion(precedent).revision}
    visitor.post(f"/v1/documents/{precedent}/approvals", json=body)
    refusal = visitor.review(precedent, "correct", {})  # Its page shows the document.
    assert refusal.status_code == 422 and SECRET in refusal.content
    later = harness.extract()
    visitor.get(f"/v1/documents/{later}/explanation")
    assert visitor.post("/v1/verification").is_success
    harness.erase(precedent)
    found = visitor.get("/v1/reads", params={"document_id": precedent}).json()["items"]
    assert [(x["action"], x["documents"], x["actor_name"]) for x in found] == [
        ("get_explanation", [precedent, later], "admin key"),
        ("submit_review", [precedent], "admin key"),
        ("approve_conclusion", [precedent], "admin key"),
    ]


def test_reads_are_queried_and_paged(any_harness, monkeypatch):
    monkeypatch.setattr("app.audit.search.reads.BATCH", 2)
    visitor = signed_in(any_harness, "auditor")
    some_reads(any_harness, 5)

    def numbers(**query):
        page = visitor.get("/v1/reads", params=query).json()
        return [each["number"] for each in page["items"]], page["next_cursor"]

    assert numbers(limit=3) == ([4, 3, 2], "2")
    assert numbers(cursor=2, actor_id="key_1", action="get_file") == ([1, 0], None)
    assert numbers(since="2001-01-01", until="2999-01-01")[0] == [4, 3, 2, 1, 0]
    for query in ({"until": "2001-01-01"}, {"since": "2999-01-01"}, {"actor_id": "\0"}):
        assert numbers(**query) == ([], None)
    assert visitor.get("/v1/reads?document_id=%25").status_code == 404
    with pytest.raises(IntegrityError), write_transaction(any_harness.ledger.database) as writer:
        writer.execute(text("DELETE FROM reads"))


def test_commands_leave_reads_and_a_later_write_seals_them(harness, onrecord, monkeypatch):  # noqa: F811
    id_ = harness.extract()
    size = harness.ledger.size()
    monkeypatch.setenv("LOGNAME", "visitor")
    commands = [("explain", id_), ("list",), ("export",), ("bundle", id_, "-o", "b.zip")]
    commands.append(("pack", "--since", "2001-01-01", "--sample", 1, "--seed", "s", "-o", "p.zip"))
    for command in [*commands, ("backup", "-o", "b.tar"), ("verify",), ("keys", "list")]:
        onrecord(*command)
    assert harness.ledger.size() == size
    found = onrecord("reads", "list", "--document", id_, "--json").lines
    assert [x["action"] for x in found] == ["backup", "pack", "bundle", "export", "list", "explain"]
    assert {(x["actor_name"], x["via"], x["sealed"]) for x in found} == {
        ("visitor", "command", False)
    }
    monkeypatch.setattr(reads, "SEAL_AFTER", timedelta())
    onrecord("keys", "create", "--role", "writer")
    assert onrecord("verify", "--json").json["reads_sealed"] == 6
    assert "everything" in onrecord("reads", "list").out


def test_a_server_writes_and_seals_its_reads_unasked(harness, monkeypatch):
    for name in ("FLUSH_SECONDS", "SEAL_CHECK_SECONDS"):
        monkeypatch.setattr(reads, name, 0.02)
    monkeypatch.setattr(reads, "SEAL_AFTER", timedelta())
    id_, deadline = harness.extract(), time.monotonic() + 30
    with signed_in(harness) as visitor:
        visitor.get(f"/v1/documents/{id_}/text")
        while not any(x.sealed for x in find_reads(harness.ledger, action="get_text")):
            assert time.monotonic() < deadline
            time.sleep(0.02)
    monkeypatch.setattr(reads, "FLUSH_SECONDS", 1000)
    with signed_in(harness) as visitor:
        visitor.get(f"/v1/documents/{id_}/file")
    assert list(find_reads(harness.ledger, action="get_file"))


def test_reading_goes_on_while_the_database_takes_no_write(harness, onrecord, monkeypatch):  # noqa: F811
    def refuse(*_):
        raise OperationalError("INSERT", None, Exception("disk full"))

    id_, visitor = harness.extract(), signed_in(harness)
    before = len(recorded(harness))
    with monkeypatch.context() as patch:
        patch.setattr(reads, "append_reads", refuse)
        patch.setattr(reads, "MAX_WAITING_DOCUMENTS", 2)
        for _ in range(4):
            assert visitor.get(f"/v1/documents/{id_}/text").is_success
            assert not harness.service.reads.flush()
        assert "not on record" in onrecord("explain", id_).err
    actions = [x.action for x in recorded(harness)[: -before or None]]
    assert actions == ["reads_lost", "get_text", "get_text"]


@pytest.mark.parametrize(
    ("statement", "num_forged", "words"),
    [
        ("UPDATE reads SET actor = 'key_2' WHERE number = 1", 0, "Read 1 has been altered"),
        ("UPDATE reads SET actor = x'00' WHERE number = 4", 0, "Read 4 has been altered"),
        ("DELETE FROM reads WHERE number = 1", 0, "Read 1 is missing"),
        ("DELETE FROM reads WHERE number >= 2", 0, "ends after 2, but 3 were sealed"),
        ("DELETE FROM reads WHERE number >= 1", 4, "are not those that event"),
    ],
)
def test_an_operator_who_edits_the_reads_is_caught(harness, statement, num_forged, words):
    some_reads(harness, 3)
    assert not reads.seal_if_due(harness.ledger)
    assert seal(harness.ledger) == seal(harness.ledger) == 3
    some_reads(harness, 2)
    assert (verify(harness).reads, verify(harness).reads_sealed) == (5, 3)
    with write_transaction(harness.ledger.database) as connection:
        for each in ("DROP TRIGGER reads_update", "DROP TRIGGER reads_delete", statement):
            connection.execute(text(each))
    for _ in range(num_forged):  # With hashes that fit.
        append_reads(harness.ledger.database, [Read("then", "key_2", "api", "get_text", "doc_0")])
    with pytest.raises(VerificationError, match=words):
        verify(harness)
