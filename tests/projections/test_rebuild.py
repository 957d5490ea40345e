import threading
from contextlib import nullcontext

import pytest
from sqlalchemy import delete, func, insert, select, update

from app.state.search import Filter, search
from ledger.database import tables as stored
from ledger.database.connections import connect, read_transaction, write_transaction
from ledger.database.schema import migrate
from ledger.store import parallel
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError
from projections import rebuild as rebuilding
from projections import runner, tables
from projections.rebuild import rebuild
from projections.rows import project
from projections.writes import insert_rows
from tests.harness import TEXT
from tests.ledger.facts import drop_triggers, run


@pytest.fixture
def busy(any_harness, monkeypatch):
    """A few documents in several states, and batches small enough to have borders."""
    monkeypatch.setattr(rebuilding, "BATCH_SUBJECTS", 2)
    monkeypatch.setattr(runner, "BATCH_EVENTS", 4)
    any_harness.ids = [any_harness.extract(f"{TEXT}{n}\n", reference=str(n)) for n in range(4)]
    any_harness.correct(any_harness.ids[0], total="50.00")
    any_harness.erase(any_harness.ids[1])
    any_harness.send()
    return any_harness


def execute(harness, *statements):
    with write_transaction(harness.ledger.database) as connection:
        for statement in statements:
            connection.execute(statement)


def test_a_check_names_each_drifted_row_and_a_rebuild_mends_it(busy):
    clean = rebuild(busy.ledger, check=True)
    changed, _, gone, _ = busy.ids
    conclusions, documents = tables.conclusions, tables.documents
    execute(
        busy,
        update(conclusions).where(conclusions.c.document_id == changed).values(status="failed"),
        delete(documents).where(documents.c.document_id == gone),
        insert(tables.lookups).values(document_id="zzz", key="k", position=0),
    )

    for _ in range(2):
        found = rebuild(busy.ledger, check=True)
        assert {(d.table, d.key["document_id"], d.kind, d.columns) for d in found.drifted} == {
            ("conclusions", changed, "changed", ("status",)),
            ("documents", gone, "missing", ()),
            ("lookups", "zzz", "unexpected", ()),
        }
    assert rebuild(busy.ledger).num_drifted == 3
    assert rebuild(busy.ledger, check=True) == clean


def test_worker_processes_make_the_same_rows(busy, monkeypatch):
    clean = rebuild(busy.ledger)
    tables.metadata.drop_all(busy.ledger.database)
    tables.install(busy.ledger.database)
    with monkeypatch.context() as patch:
        patch.setattr(parallel, "MIN_EVENTS", 0)
        patch.setattr(parallel, "num_cores", lambda: 2)
        patch.setattr(rebuilding, "project", lambda *_, **__: pytest.fail("No worker did this."))
        assert rebuild(busy.ledger) == clean
    assert rebuild(busy.ledger, check=True) == clean


@pytest.mark.parametrize("damage", ["DELETE FROM parts", "UPDATE parts SET content = salt"])
def test_a_damaged_document_holds_up_no_other_and_can_be_erased(any_harness, damage):
    ledger, damaged = any_harness.ledger, any_harness.extract()
    any_harness.approve(damaged)
    drop_triggers(ledger)
    run(ledger, f"{damage} WHERE owner = :id", id=damaged)

    other = any_harness.extract(reference="other")
    assert [each.id for each in search(ledger, Filter("other"), ledger.size() - 1)] == [other]
    with pytest.raises(LedgerError, match=f"{damaged} is lost or altered"):
        rebuild(ledger)
    any_harness.erase(damaged)
    any_harness.assert_consistent()


def test_the_digest_follows_the_state(busy):
    before = rebuild(busy.ledger)
    busy.approve(busy.ids[2])
    after = rebuild(busy.ledger)
    assert (after.events, after.documents) == (before.events + 1, 5)
    assert after.digest != before.digest


def test_an_interrupted_rebuild_leaves_whole_tables(busy):
    def interrupt(_):
        raise KeyboardInterrupt

    clean = rebuild(busy.ledger)
    execute(busy, update(tables.documents).values(num_holds=7))
    with pytest.raises(KeyboardInterrupt):
        rebuild(busy.ledger, on_progress=interrupt)

    assert rebuild(busy.ledger).num_drifted == 3
    assert rebuild(busy.ledger, check=True) == clean


@pytest.mark.parametrize("runner_sets_out", [False, True])
def test_empty_tables_are_filled_in_one_pass(busy, runner_sets_out):
    def meanwhile(_):
        with read_transaction(busy.ledger.database) as connection:
            filled = busy.ids[0] in connection.scalars(select(tables.documents.c.document_id)).all()
        if filled and runner_sets_out and runner.projected_position(busy.ledger) < 0:
            # One batch of a runner that then dies: the first document's rows, as they once were.
            early = busy.ledger.about(busy.ids[0])[2].position
            rows = project(busy.ledger, [busy.ids[0]], early, strict=False)
            for table in tables.PROJECTED:
                execute(busy, delete(table).where(table.c.document_id == busy.ids[0]))
            with write_transaction(busy.ledger.database) as connection:
                assert runner.advance(connection, -1, early)
                insert_rows(connection, rows)

    clean = rebuild(busy.ledger)
    tables.metadata.drop_all(busy.ledger.database)
    tables.install(busy.ledger.database)
    assert rebuild(busy.ledger, on_progress=meanwhile) == clean
    assert rebuild(busy.ledger, check=True).drifted == ()


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_erasure_reaches_tables_that_are_being_filled(busy, interrupted):
    def keys():
        with read_transaction(busy.ledger.database) as connection:
            return connection.scalar(select(func.count()).where(ids == victim))

    def meanwhile(_):
        if keys():
            if interrupted:
                raise KeyboardInterrupt
            busy.erase(victim)

    ids, victim = tables.lookups.c.document_id, min(busy.ids[2:])
    tables.metadata.drop_all(busy.ledger.database)
    tables.install(busy.ledger.database)
    with pytest.raises(KeyboardInterrupt) if interrupted else nullcontext():
        rebuild(busy.ledger, on_progress=meanwhile)
    if interrupted:
        busy.erase(victim)
    assert keys() == 0
    assert rebuild(busy.ledger, check=True).drifted == ()


def test_documents_arrive_and_are_erased_during_a_rebuild(busy):
    clean = rebuild(busy.ledger)
    execute(busy, update(tables.documents).values(num_holds=7))
    last = max(busy.ids[2:])

    def meanwhile(_):
        busy.extract()
        busy.erase(last)

    assert rebuild(busy.ledger, on_progress=meanwhile).position == clean.position
    assert rebuild(busy.ledger, check=True).drifted == ()
    with read_transaction(busy.ledger.database) as connection:
        copies = select(func.count()).where(tables.lookups.c.document_id == last)
        assert connection.scalar(copies) == 0


def test_checks_find_no_drift_while_others_append_and_project(any_harness):
    def append():
        for _ in range(15):
            any_harness.send()
            runner.catch_up(any_harness.ledger)

    writers = [threading.Thread(target=append) for _ in range(2)]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert rebuild(any_harness.ledger, check=True).drifted == ()
    assert rebuild(any_harness.ledger, check=True).documents == 30


def test_tables_that_are_ahead_of_the_ledger_are_made_again(busy):
    clean = rebuild(busy.ledger)
    execute(busy, update(tables.progress).values(position=10_000), delete(tables.conclusions))
    assert rebuild(busy.ledger, check=True) == clean


def test_tables_of_another_version_are_replaced_if_older_and_refused_if_newer(busy):
    clean = rebuild(busy.ledger)
    execute(busy, update(tables.progress).values(version=0), delete(tables.conclusions))
    tables.install(busy.ledger.database)
    assert rebuild(busy.ledger, check=True) == clean

    execute(busy, update(tables.progress).values(version=tables.VERSION + 1))
    with pytest.raises(LedgerError, match="newer"):
        tables.install(busy.ledger.database)


def test_the_same_events_give_the_same_digest_on_both_databases(harness, postgres_url):
    harness.correct(harness.extract(reference="Ünï \x00"), shop="Zoë")
    harness.extract(TEXT + "Again\n")
    harness.send()

    migrate(postgres := connect(postgres_url))
    with read_transaction(harness.ledger.database) as source, write_transaction(postgres) as target:
        # As a restore from a dump does, this copies rows past the triggers.
        for table in (stored.events, stored.parts, stored.head):
            target.exec_driver_sql(f"ALTER TABLE {table.name} DISABLE TRIGGER USER")
            target.execute(delete(table))
            target.execute(insert(table), [row._asdict() for row in source.execute(select(table))])
    tables.install(postgres)

    assert rebuild(Ledger(postgres)) == rebuild(harness.ledger)
    postgres.dispose()
