"""The store's contract. Every test runs on both databases."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from ledger.database import tables
from ledger.format.envelope import NO_PREVIOUS
from ledger.format.events import DocumentErased, DocumentEvent, PrincipalRevoked
from ledger.format.parts import Part, PartRef
from onrecord.errors import ConflictError, LedgerError
from onrecord.proofs.merkle import leaf_hash
from tests.ledger.facts import (
    ACTOR,
    answer,
    drop_triggers,
    erase,
    fail,
    owned_by,
    pad,
    receive,
    received,
    rows,
    run,
)

pytestmark = pytest.mark.pooled


def refusal(call, *arguments, **options):
    with pytest.raises(LedgerError) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_an_empty_ledger_has_nothing(ledger):
    assert (ledger.size(), ledger.read(), ledger.subjects()) == (0, [], [])
    assert ledger.position_at(datetime.now(UTC)) == -1
    assert ledger.append([], actor=ACTOR) == []


def test_events_come_back_in_order_chained_and_numbered_by_stream(ledger, rival):
    appended = [receive(ledger, "a"), answer(ledger, "a", "x"), *pad(ledger, 2)]
    appended += [fail(rival, "a", "x"), erase(ledger, "a")]

    assert ledger.read() == appended
    assert ledger.read(after=1, limit=2) == appended[2:4]
    assert [e.position for e in appended] == list(range(ledger.size()))
    assert [e.stream_version for e in appended] == [0, 0, 0, 1, 1, 1]
    hashes = [leaf_hash(e.raw).hex() for e in appended]
    assert [e.previous for e in appended] == [NO_PREVIOUS, *hashes[:-1]]


def test_events_are_found_by_subject_and_stream(ledger):
    a, b, x = receive(ledger, "a"), receive(ledger, "b"), answer(ledger, "a", "x")

    assert ledger.about("a") == [a, x]
    assert ledger.about("a", through=1) == [a]
    assert ledger.about("a", through=-1) == []
    assert ledger.about_many({"a", "b", "c"}) == {"a": [a, x], "b": [b], "c": []}
    assert (ledger.subject_of("x"), ledger.subject_of("y")) == ("a", None)
    assert (ledger.subjects_between(0, 1), ledger.subjects_between(-1, 2)) == ({"b"}, {"a", "b"})


def test_subjects_page_in_bytewise_order(ledger):
    for subject in ["b", "é", "B", "a-b", "ab", "b", "🧾", "\uff21", '"\\']:
        receive(ledger, subject)
    assert ledger.subjects(limit=3) == ['"\\', "B", "a-b"]
    assert ledger.subjects("a-b") == ["ab", "b", "é", "\uff21", "🧾"]
    assert all(ledger.about_many(ledger.subjects()).values())


def test_queries_that_no_database_could_take_find_nothing(ledger):
    first = receive(ledger, "a")
    for name in ["a\0", "\ud83e", "a" * 10_000, ""]:
        assert (ledger.about(name), ledger.subject_of(name)) == ([], None)
        assert ledger.intact_parts([PartRef(commitment=name, owner=name)]) == {}
    assert ledger.read(10**30) == ledger.read(limit=-1) == []
    assert ledger.read(-(10**30), 10**30) == ledger.about("a", through=10**30) == [first]
    assert ledger.about_many([*map(str, range(70_000)), "a"])["a"] == [first]


def test_a_time_resolves_to_the_last_event_at_or_before_it(ledger):
    first, batch, last = receive(ledger, "a"), pad(ledger, 3), receive(ledger, "b")
    tick, east = timedelta(microseconds=1), timezone(timedelta(hours=8))

    assert ledger.position_at(datetime.fromisoformat(first.time) - tick) == -1
    assert ledger.position_at(datetime.fromisoformat(first.time)) == 0
    assert ledger.position_at(datetime.fromisoformat(batch[0].time).astimezone(east)) == 3
    assert ledger.position_at(datetime.fromisoformat(last.time) - tick) == 3
    assert ledger.position_at(datetime.max.replace(tzinfo=UTC)) == 4
    assert ledger.position_at(datetime.min.replace(tzinfo=east)) == -1
    assert refusal(ledger.position_at, datetime.now()) == "bad_time"


def test_time_stands_still_when_the_clock_is_set_back(ledger):
    future = "2999-01-01T00:00:00.000000Z"
    run(ledger, tables.head.update().values(time=future))
    assert receive(ledger, "a").time == future


@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 5000], ids=["empty", "large"])
def test_parts_come_back_byte_for_byte(ledger, content):
    event, parts = received("a", content)
    ledger.append([event], actor=ACTOR, parts=iter(parts))
    assert ledger.parts([event.file, event.label]) == {part.ref: part for part in parts}
    assert set(owned_by(ledger, "a")) == set(parts)


def test_a_shared_part_is_stored_once(ledger):
    template = Part.new("receipt@1", b"Extract the fields.")
    answer(ledger, "a", "x", [template.ref, template.ref], [template, template])
    answer(ledger, "b", "y", [template.ref])
    answer(ledger, "c", "z", [template.ref], [template])
    assert rows(ledger, "SELECT position FROM parts WHERE owner = 'receipt@1'") == [(0,)]


def test_a_part_is_reused_only_for_the_same_owner_and_content(ledger):
    stored = Part.new("receipt@1", b"Extract the fields.")
    answer(ledger, "a", "x", [stored.ref], [stored])
    same, foreign = Part.new("receipt@1", stored.content), Part.new("receipt@2", stored.content)
    other = Part.new("receipt@1", b"Extract the dates.")
    assert ledger.deduplicate([foreign, same, other]) == [foreign, stored, other]
    assert ledger.deduplicate([]) == []


def test_a_faulty_append_stores_nothing(ledger):
    stored = receive(ledger, "z").event.file
    good, parts = received("a")
    other, other_parts = received("b")
    short = Part("b", b"salt", b"content")
    faults = [
        ("unknown_part", other, []),
        ("unknown_part", other.model_copy(update={"file": relabel(stored)}), other_parts[1:]),
        ("unused_part", other, [*other_parts, Part.new("b", b"stray")]),
        ("bad_part", other.model_copy(update={"file": short.ref}), [short, other_parts[1]]),
        ("bad_event", DocumentEvent(document_id="b"), []),
        ("bad_event", *received("b\0")),
        ("bad_event", *received("b" * 5000)),
        ("bad_event", PrincipalRevoked.model_construct(principal_id="\ud83e"), []),
    ]
    for code, event, its_parts in faults:
        assert refusal(ledger.append, [good, event], actor=ACTOR, parts=parts + its_parts) == code
    assert (ledger.size(), owned_by(ledger, "a")) == (1, [])


def relabel(ref):
    return ref.model_copy(update={"owner": "b"})


def test_an_append_is_refused_if_what_it_rests_on_has_changed(ledger):
    seen = receive(ledger, "a", unchanged={"a": -1}).position
    receive(ledger, "b", unchanged={"a": seen})
    answer(ledger, "a", "x")
    for stale in (-1, seen):
        with pytest.raises(ConflictError, match="event 2"):
            receive(ledger, "c", unchanged={"b": 1, "a": stale})
    assert ledger.size() == 3


def test_an_extraction_has_one_outcome_and_keeps_a_late_answer(ledger):
    outcome = fail(ledger, "a", "x").event
    with pytest.raises(ConflictError):
        fail(ledger, "a", "x")
    with pytest.raises(ConflictError):
        ledger.append([outcome.model_copy(update={"extraction_id": "y"})] * 2, actor=ACTOR)
    assert answer(ledger, "a", "x").position == 1


def test_also_commits_and_fails_with_its_append(ledger):
    def remember(*keys):
        def also(connection):
            for key in keys:
                connection.execute(text("INSERT INTO seen VALUES (:name)"), {"name": key})

        return also

    run(ledger, "CREATE TABLE seen (name text PRIMARY KEY)")
    receive(ledger, "a", also=remember("one"))
    with pytest.raises(IntegrityError):
        receive(ledger, "b", also=remember("two", "one"))
    with pytest.raises(ConflictError):
        receive(ledger, "c", also=remember("three"), unchanged={"a": -1})

    assert rows(ledger, "SELECT * FROM seen") == [("one",)]
    assert (ledger.subjects(), owned_by(ledger, "b")) == (["a"], [])


def test_erasure_deletes_the_documents_parts_and_no_others(ledger):
    a, b = receive(ledger, "a"), receive(ledger, "b")
    borrower = answer(ledger, "b", "x", [a.event.file])
    erasure = erase(ledger, "a")

    assert ledger.read() == [a, b, borrower, erasure]
    left = ledger.parts([*a.parts, *b.parts, *borrower.parts, *erasure.parts])
    assert sorted(ref.owner for ref in left) == ["b", "b", "b", "b", ACTOR]


def test_erasure_wins_over_an_extraction_in_flight(ledger):
    file = receive(ledger, "a").event.file
    erase(ledger, "a")
    late = answer(ledger, "a", "x", [file])
    assert ledger.about("a")[-1] == late
    assert (len(late.parts), ledger.parts(late.parts)) == (3, {})


def test_erasure_reaches_parts_of_its_own_append(ledger):
    event, parts = received("a")
    reason = Part.new(ACTOR, b"mistake")
    erasure = DocumentErased(document_id="a", reason=reason.ref)
    ledger.append([event, erasure], actor=ACTOR, parts=[*parts, reason])
    assert (owned_by(ledger, "a"), owned_by(ledger, ACTOR)) == ([], [reason])


@pytest.mark.parametrize(
    "change",
    [
        "content = salt",
        "content = 'text'",
        "owner = 'b'",
        "salt = substr(salt, 1, 31), content = :shifted",
    ],
)
def test_an_altered_part_is_never_served(ledger, change):
    event, (file, label) = received("a")
    ledger.append([event], actor=ACTOR, parts=[file, label])
    drop_triggers(ledger)
    values = {"shifted": file.salt[31:] + file.content, "key": file.ref.commitment}
    run(ledger, f"UPDATE parts SET {change} WHERE commitment = :key", **values)
    assert refusal(ledger.parts, [file.ref]) == "damaged"


def test_a_lost_part_is_not_taken_for_erased(ledger):
    lost, erased = receive(ledger, "a").event.file, receive(ledger, "b").event.file
    erase(ledger, "b")
    drop_triggers(ledger)
    run(ledger, "DELETE FROM parts WHERE commitment = :key", key=lost.commitment)
    assert ledger.parts([erased]) == {}
    assert refusal(ledger.parts, [erased, lost]) == "damaged"


def test_nothing_is_appended_to_a_ledger_that_lost_its_tail(ledger):
    pad(ledger, 2)
    run(ledger, "UPDATE head SET size = 3")
    assert refusal(pad, ledger, 1) == "damaged"
