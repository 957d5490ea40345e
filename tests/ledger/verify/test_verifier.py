"""The tamper matrix: with the triggers dropped, every change is found. On both databases."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import select

from ledger.database import tables
from ledger.database.connections import is_sqlite, write_transaction
from ledger.format.parts import Part
from ledger.signing.signer import CheckpointSigner, rotation_event
from ledger.store.tree import Tree
from ledger.verify import ranges
from ledger.verify import verifier as verify_module
from ledger.verify.verifier import verify
from onrecord.errors import LedgerError, VerificationError
from onrecord.proofs.notes import Note, SigningKey, read_checkpoint
from tests.ledger.facts import (
    ACTOR,
    answer,
    cut,
    drop_triggers,
    erase,
    fail,
    pad,
    receive,
    rewrite,
    rows,
    run,
)

LAST = 19

# SQLite lets any column hold any of these.
STORAGE_CLASSES = [
    "CAST({} AS BLOB)",
    "CAST({} AS TEXT)",
    "CAST(x'ff80' AS TEXT)",
    "7.5",
    "-3",
    "x''",
]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(verify_module, "BATCH_EVENTS", 7)


@pytest.fixture
def signer(ledger, tmp_path):
    """Signs a ledger of 20 events that has a shared part, a large part and an erasure."""
    template = Part.new("receipt@1", b"Extract the fields.")
    receive(ledger, "a", bytes(20_000))
    answer(ledger, "a", "x", [template.ref], [template])
    fail(ledger, "a", "x")
    gone = receive(ledger, "gone")
    answer(ledger, "b", "y", [template.ref, gone.event.file])
    erase(ledger, "gone")
    pad(ledger, 13)
    answer(ledger, "c", "z", [template.ref])
    signer = CheckpointSigner(ledger, tmp_path / "keys")
    signer.checkpoint()
    drop_triggers(ledger)
    return signer


def first_bad(ledger, **options):
    with pytest.raises(VerificationError) as caught:
        verify(ledger, **options)
    return caught.value.position


@contextmanager
def restoring(ledger, table):
    saved = [row._asdict() for row in rows(ledger, select(table))]
    yield
    with write_transaction(ledger.database) as connection:
        connection.execute(table.delete())
        connection.execute(table.insert(), saved)


def flipped(value, index=-1):
    if isinstance(value, int):
        return value ^ 64
    data = bytearray(value.encode() if isinstance(value, str) else value)
    data[index] ^= 16 if isinstance(value, str) else 1
    return data.decode() if isinstance(value, str) else bytes(data)


def test_an_empty_ledger_verifies(ledger, tmp_path):
    signed = CheckpointSigner(ledger, tmp_path).checkpoint()
    assert verify(ledger, checkpoints=[signed]).events == 0


def test_an_untouched_ledger_verifies_with_or_without_the_key(ledger, signer):
    result = verify(ledger, checkpoints=[signer.last()], key=signer.existing_key())
    assert (result.events, result.parts, result.erased_parts, result.checkpoints) == (20, 11, 2, 1)
    assert (result.root, result.signatures_checked) == (Tree(ledger).root(20), True)
    assert not verify(ledger, checkpoints=[signer.last()]).signatures_checked


@pytest.mark.parametrize("table", [tables.events, tables.parts], ids=str)
def test_a_changed_byte_in_any_column_names_its_event(ledger, signer, table):
    *_, key = table.primary_key
    for row in rows(ledger, select(table).where(table.c.position.in_([0, 1, 6, 7, LAST]))):
        for name, value in row._asdict().items():
            with restoring(ledger, table):
                change = table.update().where(key == getattr(row, key.name))
                run(ledger, change.values({name: flipped(value)}))
                assert first_bad(ledger) == row.position, name
    assert verify(ledger).events == 20


@pytest.mark.parametrize("position", [0, 2])
def test_every_byte_of_an_envelope_counts(ledger, position):
    raw = pad(ledger, 3)[position].raw
    drop_triggers(ledger)
    change = tables.events.update().where(tables.events.c.position == position)
    for index in range(0, len(raw), 1 if is_sqlite(ledger.database) else 5):
        run(ledger, change.values(envelope=flipped(raw, index)))
        assert first_bad(ledger) == position, raw[: index + 1]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("table", [tables.events, tables.parts, tables.head, tables.tree], ids=str)
def test_a_changed_storage_class_fails_and_never_crashes(ledger, signer, table):
    last = {"events": "position = 19", "parts": "rowid = (SELECT max(rowid) FROM parts)"}
    before = rows(ledger, select(table))
    for column in table.columns:
        if column.primary_key and table in (tables.events, tables.head):
            continue  # A rowid is always an integer.
        for value in STORAGE_CLASSES:
            with restoring(ledger, table):
                change = f"{column.name} = {value.format(column.name)}"
                run(ledger, f"UPDATE {table} SET {change} WHERE {last.get(table.name, 'TRUE')}")
                if rows(ledger, select(table)) != before:
                    position = first_bad(ledger)
                    assert position == LAST or table.name not in last, change


COPY = """
    INSERT INTO events
    SELECT {}, subject, stream, 99, type, time, envelope FROM events WHERE position = 8
"""
MOVE = "UPDATE events SET position = position + {} WHERE {}"
STRAY = "INSERT INTO parts VALUES (:commitment, :owner, {}, :salt, :content)"
FAULTS = {
    "first removed": (0, ["DELETE FROM events WHERE position = 0"]),
    "removed": (9, ["DELETE FROM events WHERE position = 9"]),
    "last removed": (LAST, ["DELETE FROM events WHERE position = 19"]),
    "all removed": (0, ["DELETE FROM events", "DELETE FROM parts"]),
    "swapped": (
        8,
        [
            MOVE.format(100, "position = 8"),
            MOVE.format(-1, "position = 9"),
            MOVE.format(-99, "position = 108"),
        ],
    ),
    "inserted": (
        9,
        [MOVE.format(100, "position > 8"), MOVE.format(-99, "position > 99"), COPY.format(9)],
    ),
    "inserted first": (0, [COPY.format(-1)]),
    "inserted last": (20, [COPY.format(20)]),
    "part removed": (2, ["DELETE FROM parts WHERE position = 2"]),
    "shared part removed": (1, ["DELETE FROM parts WHERE owner = 'receipt@1'"]),
    "shared part moved on": (1, ["UPDATE parts SET position = 4 WHERE owner = 'receipt@1'"]),
    "orphan part": (8, [STRAY.format(8)]),
    "orphan part before the start": (None, [STRAY.format(-1)]),
    "orphan part past the end": (None, [STRAY.format(20)]),
    "head behind": (LAST, ["UPDATE head SET size = 19"]),
    "head hash": (LAST, ["UPDATE head SET hash = 'x'"]),
    "head time": (LAST, ["UPDATE head SET time = 'x'"]),
    "head removed": (None, ["DELETE FROM head"]),
    "node changed": (None, ["UPDATE tree SET hash = :salt"]),
    "node added": (None, ["INSERT INTO tree VALUES (32, 4, :salt)"]),
    "part and a later event": (
        0,
        ["DELETE FROM parts WHERE position = 0", "DELETE FROM events WHERE position = 6"],
    ),
}


def test_removed_swapped_and_inserted_rows_are_found(ledger, signer):
    part = Part.new("a", b"planted")
    values = {
        "commitment": part.ref.commitment,
        "owner": "a",
        "salt": part.salt,
        "content": part.content,
    }
    for name, (position, statements) in FAULTS.items():
        with (
            restoring(ledger, tables.events),
            restoring(ledger, tables.parts),
            restoring(ledger, tables.head),
            restoring(ledger, tables.tree),
        ):
            for statement in statements:
                run(ledger, statement, **values)
            assert (
                first_bad(ledger) == first_bad(ledger, checkpoints=[signer.last()]) == position
            ), name
    assert verify(ledger).events == 20


@pytest.mark.parametrize("apart", [0, 10])
def test_one_commitment_under_two_owners_is_two_parts(ledger, apart):
    file = receive(ledger, "a").event.file
    receive(ledger, "gone"), erase(ledger, "gone"), pad(ledger, apart)
    twin = replace(ledger.parts([file])[file], owner="b")
    answer(ledger, "b", "x", [twin.ref, file.model_copy(update={"owner": "gone"})], [twin])
    assert verify(ledger).events == 4 + apart
    erase(ledger, "a")
    assert ledger.parts([file, twin.ref]) == {twin.ref: twin}
    assert verify(ledger).events == 5 + apart


def test_a_part_that_survives_its_erasure_is_found(ledger):
    receive(ledger, "a")
    with restoring(ledger, tables.parts):
        erase(ledger, "a")
        reason = rows(ledger, select(tables.parts))[0]
        drop_triggers(ledger)
    run(ledger, tables.parts.insert().values(reason._asdict()))
    with pytest.raises(VerificationError, match="a part of it remains"):
        verify(ledger)


def test_a_cut_tail_shows_only_against_a_checkpoint(ledger, signer):
    cut(ledger, 18)
    assert verify(ledger).events == 18
    assert first_bad(ledger, checkpoints=[signer.last()]) == 18


def test_a_whole_rewrite_shows_only_against_a_checkpoint(ledger, signer):
    early = signer.last()
    pad(ledger, 20)
    late = signer.checkpoint()
    rewrite(ledger, 25, actor="nobody")
    assert first_bad(ledger) is None
    run(ledger, "DELETE FROM tree")
    assert verify(ledger, checkpoints=[early]).events == 40
    assert first_bad(ledger, checkpoints=[late]) == 0
    assert first_bad(ledger, checkpoints=[late, early]) == 20


@pytest.mark.parametrize(
    "change", [{"time": "2001-01-01T00:00:00.000000Z"}, {"stream_version": 99}]
)
def test_a_rewrite_must_keep_time_and_stream_order(ledger, signer, change):
    rewrite(ledger, 17, **change)
    assert first_bad(ledger) == 17


def test_a_newer_programs_event_is_not_called_tampering(ledger, signer):
    rewrite(ledger, 17, type_version=2)
    with pytest.raises(LedgerError) as caught:
        verify(ledger)
    assert caught.value.code == "ledger_too_new"


def test_a_checkpoint_needs_the_signature_of_a_key_in_office(ledger, signer, tmp_path):
    retired = SigningKey.from_text((tmp_path / "keys/signing.key").read_text())
    signer.rotate(ACTOR)
    text = read_checkpoint(signer.last())[0].text
    for key in (retired, SigningKey.new(retired.name)):
        forged = Note.signed(text, key).to_text()
        assert first_bad(ledger, checkpoints=[forged], key=retired.verifier.to_text()) is None

    ledger.append([rotation_event(retired, SigningKey.new(retired.name), 20)], actor=ACTOR)
    assert first_bad(ledger) == 21


def test_verify_passes_while_appends_erasures_and_checkpoints_go_on(ledger, signer, monkeypatch):
    reading, documents = ranges.read_transaction, ["d", "c", "b", "a"]

    @contextmanager
    def busy_reading(engine):
        with reading(engine) as connection:
            connection.execute(select(tables.head)).all()
            if documents:
                receive(ledger, "d")
                erase(ledger, documents.pop())
                pad(ledger, 3)
                signer.checkpoint()
            yield connection

    monkeypatch.setattr(ranges, "read_transaction", busy_reading)
    assert verify(ledger).events == ledger.size() == 40
