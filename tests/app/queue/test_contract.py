"""One contract for both queues."""

from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest
from sqlalchemy import text

from app.queue import protocol, workers
from app.queue.backends import queue_of
from app.queue.protocol import Priority, routes_for
from app.records.documents.ingest import (
    ExtractionOptions,
    ingest,
    reextract,
    reextract_page,
    require_queue_room,
)
from app.records.documents.submission import read_submission
from app.worker import recovery
from ledger.database.connections import connect, is_sqlite, read_transaction, write_transaction
from ledger.database.schema import migrate
from migrations import queue_v1
from onrecord.errors import LedgerError
from tests.harness import refused

pytestmark = pytest.mark.pooled


def claim(harness, worker="a", limit=99, model="model", suspects=False, cascade_models=()):
    claimed, routes = [], routes_for(model, cascade_models)
    ordinary = [Priority.URGENT, Priority.LIVE, Priority.BULK]
    for priority in [Priority.SUSPECT] if suspects else ordinary:
        claimed += call_queue(harness, "claim", worker, routes, priority, limit - len(claimed))
    return claimed


def call_queue(harness, method, *arguments):
    with write_transaction(harness.ledger.database) as connection:
        return getattr(queue_of(harness.ledger), method)(connection, *arguments)


def age_leases(harness, leases):
    seconds = leases * protocol.LEASE_SECONDS
    statement = (
        f"UPDATE jobs SET expires_ms = expires_ms - ({seconds * 1000})"
        if is_sqlite(harness.ledger.database)
        else "UPDATE procrastinate_workers"
        f" SET last_heartbeat = last_heartbeat - interval '{seconds} seconds'"
    )
    with write_transaction(harness.ledger.database) as connection:
        connection.execute(text(statement))


def interruptions(harness, job):
    return sum(
        each.type == "ExtractionInterrupted" for each in harness.ledger.about(job.document_id)
    )


def interrupt(harness, job, max_attempts=10):
    recovery.interrupt(harness.ledger, job, queue_of(harness.ledger).abandoned, max_attempts)


def test_no_two_workers_take_the_same_extraction(any_harness):
    jobs = [any_harness.send() for _ in range(12)]

    def drain(worker):
        taken = []
        while found := claim(any_harness, worker, 2):
            taken += found
        return taken

    with ThreadPoolExecutor(3) as pool:
        taken = [job for share in pool.map(drain, ["a", "b", "c"]) for job in share]
    assert sorted(taken, key=jobs.index) == jobs


def test_a_claim_holds_while_it_is_renewed_and_is_taken_over_once_when_it_is_not(any_harness):
    harness = any_harness
    job = ingest(
        harness.ledger,
        read_submission(b"Total 9.00"),
        ExtractionOptions("bill"),
        actor=harness.actor,
        worker="a",
    )
    later = harness.send()
    age_leases(harness, 0.6)
    call_queue(harness, "renew", "a")
    age_leases(harness, 0.6)
    interrupt(harness, job)
    assert call_queue(harness, "claimed_by", "a") == [job] and interruptions(harness, job) == 0

    age_leases(harness, 0.6)
    assert call_queue(harness, "abandoned") == [job]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: interrupt(harness, job), range(3)))
    assert interruptions(harness, job) == 1
    assert claim(harness, "b") == [job, later]


@pytest.mark.parametrize("age", [10_000, -10_000], ids=["long ago", "under a fast clock"])
def test_a_claim_is_taken_over_whenever_it_was_made(any_harness, age):
    job = any_harness.send()
    claim(any_harness)
    age_leases(any_harness, age)
    assert call_queue(any_harness, "abandoned") == [job]
    interrupt(any_harness, job)
    assert claim(any_harness, "b") == [job]


def test_uploads_go_ahead_of_bulk_work_and_a_named_model_gets_its_own(any_harness):
    first = any_harness.send()
    bulk = any_harness.request(first.document_id, bulk=True)
    named = any_harness.request(first.document_id, model="a/long/path" * 20)
    upload = any_harness.send()
    assert claim(any_harness, limit=2) == [first, upload]
    assert claim(any_harness) == [bulk]
    assert claim(any_harness, model="a/long/path" * 20) == [named]


def test_short_uploads_can_be_claimed_apart_even_after_a_lost_attempt(any_harness):
    long, short = any_harness.send("word " * protocol.SHORT_CHARACTERS), any_harness.send()
    for _ in range(2):
        assert call_queue(any_harness, "claim", "a", [None], Priority.LIVE, 9, True) == [short]
        age_leases(any_harness, 1)
        recovery.release(any_harness.ledger, short, queue_of(any_harness.ledger).abandoned, 10)
    assert claim(any_harness) == [long, short]


@pytest.mark.parametrize("seconds", [-1, 365 * 86_400], ids=["ended", "under a fast clock"])
def test_a_dead_workers_routes_and_tasks_lapse(any_harness, monkeypatch, seconds):
    with write_transaction(any_harness.ledger.database) as connection:
        workers.announce(connection, "a", ["model"])
        assert [workers.hold(connection, "task", each) for each in "aba"] == [True, False, True]
        assert workers.served_routes(connection) == {"model"}
        with monkeypatch.context() as patch:
            patch.setattr(protocol, "LEASE_SECONDS", seconds)
            workers.announce(connection, "a", ["model"])
            workers.hold(connection, "task", "a")
        assert workers.hold(connection, "task", "b") and not workers.served_routes(connection)


def test_a_job_goes_only_to_a_worker_with_every_model_that_it_needs(any_harness):
    harness = any_harness
    request = harness.ledger.about(harness.extract())[2].event
    jobs = []
    for number, model in enumerate([None, "small"]):
        needs = {"extraction_id": f"ext_{number}", "model": model, "cascade_model": "large"}
        position = protocol.QueuePosition.of(request.model_copy(update=needs))
        call_queue(harness, "add", position, None)
        jobs.append(position.job)

    assert claim(harness, model="small") == claim(harness, cascade_models=["small"]) == []
    assert call_queue(harness, "unserved", routes_for("small", ())) == jobs
    assert call_queue(harness, "unserved", routes_for("large", ())) == jobs[1:]
    assert claim(harness, model="other", cascade_models=["large"]) == jobs[:1]
    assert claim(harness, model="small", cascade_models=["other", "large"]) == jobs[1:]
    assert call_queue(harness, "unserved", ()) == []


def test_a_job_comes_with_its_request_and_goes_with_its_outcome(any_harness, monkeypatch):
    done, erased, kept = (any_harness.send() for _ in range(3))
    any_harness.run(done)
    any_harness.erase(erased.document_id)
    assert call_queue(any_harness, "extraction_ids") == {kept.extraction_id}

    queue, head = queue_of(any_harness.ledger), any_harness.head
    add = queue.add
    monkeypatch.setattr(queue, "add", lambda *arguments: add(*arguments) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        any_harness.send()
    assert (any_harness.head, call_queue(any_harness, "count", Priority.BULK)) == (head, 1)


def test_a_full_queue_refuses_new_work_but_bulk_work_does_not_lock_out_uploads(any_harness):
    ledger, by = any_harness.ledger, {"actor": any_harness.actor}
    ids = [any_harness.extract() for _ in range(3)]

    def page(key):
        orders = [(id_, ExtractionOptions(None, bulk=True)) for id_ in ids]
        return reextract_page(ledger, orders, **by, idempotency_key=key, max_pending=2)

    jobs = page("first")
    assert len(jobs) == 3 and page("first") == jobs
    with refused("queue_full"):
        page("second")

    for key in ("one", "two"):
        require_queue_room(ledger, 2, **by, idempotency_key=key)
        ingest(
            ledger,
            read_submission(b"Total 9.00"),
            ExtractionOptions("bill"),
            **by,
            idempotency_key=key,
        )
    head = any_harness.head
    require_queue_room(ledger, 2, **by, idempotency_key="two")
    with refused("queue_full"):
        require_queue_room(ledger, 2, **by, idempotency_key="three")
    with refused("queue_full"):
        reextract(ledger, ids[0], ExtractionOptions(None), **by, max_pending=2)
    assert any_harness.head == head


def test_the_migrated_queue_is_what_the_installed_procrastinate_expects(postgres_url):
    """When this fails, a new release of Procrastinate needs a new migration."""
    described = text(r"""
        SELECT format('%s(%s) %s', proname, pronargs,
                      regexp_replace(prosrc, '--[^\n]*|\s', '', 'g'))
        FROM pg_proc WHERE pronamespace::regnamespace::text = :schema
          AND proname LIKE 'procrastinate%'
        UNION SELECT concat_ws(' ', table_name, column_name, udt_name)
        FROM information_schema.columns
        WHERE table_schema = :schema AND table_name LIKE 'procrastinate%'
    """)
    database = connect(postgres_url)
    migrate(database)
    with read_transaction(database) as connection:
        ours = set(connection.scalars(described, {"schema": "public"}))
        theirs = files("procrastinate.sql").joinpath("schema.sql").read_text()
        connection.exec_driver_sql(
            f"CREATE SCHEMA theirs; SET LOCAL search_path = theirs; {theirs}",
            execution_options={"no_parameters": True},
        )
        assert ours and ours == set(connection.scalars(described, {"schema": "theirs"}))
    database.dispose()


def test_other_steps_than_the_recorded_ones_are_never_applied(monkeypatch):
    monkeypatch.setattr(queue_v1, "LAST_STEP", "03.03")
    with pytest.raises(LedgerError, match=r"release 3\.10"):
        queue_v1.script()
