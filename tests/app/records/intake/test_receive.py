import io
import zipfile

import pytest

from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.reading.formats.dispatch import read_any
from app.records.documents import retention
from app.records.intake import receive as receiving
from app.records.intake.splits import set_split
from tests.app.intake.files import archive, invoice, mailbox, message, pdf
from tests.app.records.intake.conftest import Inbox
from tests.harness import refused

THREE = pdf(invoice("A-101"), invoice("A-102"), invoice("A-103"))


def file_of(inbox, id_):
    ref = inbox.load(id_).received.event.file
    return inbox.ledger.parts([ref])[ref].content


def test_erasing_a_child_erases_what_held_it_and_leaves_its_siblings_whole(any_harness):
    inbox, harness = Inbox(any_harness), any_harness
    zipped, first, second, third, note = inbox.receive(archive({"a.pdf": THREE, "b.txt": "Note"}))
    joined = inbox.load(first).intake.parent_id
    assert (
        harness.explain(second).intake.summary[0] == f"It is page 2 of {joined}, as rules split it."
    )

    hold = retention.place_hold(inbox.ledger, zipped, "Audit.", actor=harness.actor)
    with refused("on_hold"):
        harness.erase(second)
    retention.release_hold(inbox.ledger, zipped, hold.hold_id, "Over.", actor=harness.actor)
    retention.place_hold(inbox.ledger, third, "Audit.", actor=harness.actor)
    with refused("on_hold"):
        harness.erase(zipped)

    assert harness.erase(second).relatives == (joined, zipped)
    assert inbox.states(zipped, joined, second) == ["erased"] * 3
    assert inbox.states(first, third, note) == ["active"] * 3
    text = read_any(file_of(inbox, third)).text
    assert "A-103" in text and "A-102" not in text
    assert "A-102" not in harness.explain(third).model_dump_json()
    harness.assert_consistent()


def test_erasing_a_parent_erases_everything_in_it(inbox):
    ids = inbox.receive(archive({"a.txt": "A", "b.zip": archive({"c.txt": "C"})}))
    inbox.harness.erase(ids[0])
    assert inbox.states(*ids) == ["erased"] * 3


def test_a_bundle_shows_the_parent_but_holds_nothing_of_a_sibling(inbox):
    parent, own, _ = inbox.receive(archive({"a.txt": invoice("A-101"), "b.txt": "Other"}))
    inbox.classify(own)
    data = make_bundle(inbox.ledger, inbox.harness.service.signer, own)
    assert open_bundle(data).statement.withheld == (parent,)
    with zipfile.ZipFile(io.BytesIO(data)) as bundle:
        assert f"It came in {parent} as a.txt." in bundle.read("report.html").decode()
        assert b"MembersFound" in bundle.read("events.jsonl")
        assert all(b"b.txt" not in bundle.read(name) for name in bundle.namelist())


def test_an_interrupted_unpacking_says_so_and_is_finished_by_a_repeat(inbox, monkeypatch):
    box = mailbox(message({f"{n}.txt": f"Number {n}", "empty": ""}) for n in range(3))
    monkeypatch.setattr(receiving, "BATCH_MEMBERS", 2)
    read = receiving.read
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(receiving, "read", lambda x, **_: 1 / 0 if x == b"Number 2" else read(x))
        inbox.receive(box, idempotency_key="k")
    parent, *found = inbox.receive(box, idempotency_key="k")
    assert [file_of(inbox, id_) for id_ in found] == [b"Number 0", b"Number 1", b"Number 2"]
    left_out = inbox.harness.explain(parent).intake.left_out
    assert [each.code for each in left_out] == ["empty", "cover_note"] * 3
    before = inbox.load(parent).intake.members[1].position
    assert "has not finished" in inbox.harness.explain(parent, before).intake.summary[1]


def test_a_new_split_keeps_the_parts_that_it_shares_with_the_old(inbox):
    harness = inbox.harness
    parent, first, second, third = inbox.receive(THREE)
    with refused("invalid_request"):
        set_split(inbox.ledger, parent, [4], "Stapled.", actor=harness.actor)
    set_split(inbox.ledger, parent, [3], "Stapled.", actor=harness.actor)
    merged, kept = inbox.found(parent)
    assert kept == third and inbox.states(first, second) == ["withdrawn"] * 2
    assert harness.explain(parent).intake.split_decided_by == "person"
    assert "A-102" in read_any(file_of(inbox, merged)).text
    assert set(harness.erase(merged).relatives) == {parent, first, second}
    assert inbox.states(third) == ["active"]
    harness.assert_consistent()


def test_a_file_can_be_made_whole_again(inbox):
    parent, *_ = inbox.receive(THREE)
    set_split(inbox.ledger, parent, [], "One order.", actor=inbox.harness.actor)
    assert inbox.found(parent) == [parent]
    assert inbox.classify(parent).document_id == parent
