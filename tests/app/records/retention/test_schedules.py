import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from app.records.documents import retention
from app.records.documents.submission import make_label
from app.records.intake.kinds import set_kind
from app.records.intake.options import kind_options
from app.records.intake.receive import receive
from app.records.intake.splits import set_split
from app.records.retention import runs
from app.records.retention.due import Policy, find_due
from app.records.retention.schedules import make_periods, set_schedule
from app.state.record import load_document
from ledger.store import clock
from tests.app.api.conftest import Client, client, problem  # noqa: F401
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.intake.files import archive, invoice, pdf
from tests.harness import BILL, TEXT, refused


@pytest.fixture
def travel(monkeypatch):
    """Sets both clocks to so many days from now, or the database's apart."""

    def to(days, database=None):
        def at(offset):
            return datetime.now(UTC) + timedelta(offset)

        class Shifted(datetime):
            now = staticmethod(lambda _: at(days))

        monkeypatch.setattr(clock, "datetime", Shifted)
        monkeypatch.setattr(
            clock, "_database_time", lambda _: at(days if database is None else database)
        )

    return to


def schedule(harness, name="bill", keep=None, erase=None):
    periods = make_periods(keep, erase) if (keep, erase) != (None, None) else None
    set_schedule(harness.ledger, name, periods, "The policy.", actor=harness.actor)


def send(harness, extractor="bill", **label):
    return harness.send(extractor=extractor, **label).document_id


def run(harness, min_days=0, trust_clock=True):
    return runs.erase_due(harness.ledger, min_days, actor=harness.actor, trust_clock=trust_clock)


def state(harness, document_id):
    return load_document(harness.ledger, document_id).state


def test_what_is_due_is_erased_unless_it_is_held(any_harness, travel):
    harness, ledger = any_harness, any_harness.ledger
    harness.register(BILL.replace("bill", "deed"))
    plain, withdrawn, held, both = (send(harness) for _ in range(4))
    deed = send(harness, "deed")
    harness.request(both, "deed")
    retention.withdraw(ledger, withdrawn, "Twice.", actor=harness.actor)
    retention.place_hold(ledger, held, "Dispute.", actor=harness.actor)
    schedule(harness, erase=30)
    travel(29.9)
    late = send(harness)
    assert run(harness).erased == ()
    assert len(list(find_due(ledger, 0, "9999-12-31"))) == 4

    travel(30.1)
    head, planned = harness.head, runs.preview(ledger, 0)
    assert (set(planned.erased), planned.held, harness.head) == ({plain, withdrawn}, (held,), head)
    assert run(harness, min_days=31).erased == ()
    assert run(harness).erased == planned.erased

    schedule(harness, None, erase=10)
    assert set(run(harness).erased) == {both, deed}
    assert [state(harness, each) for each in (plain, held, late)] == ["erased", "active", "active"]
    harness.assert_consistent()


def test_nothing_shortens_a_minimum_that_a_document_has(harness, travel):
    before = send(harness)
    schedule(harness, keep=100)
    during = send(harness)
    harness.register(BILL.replace("30", "31"))
    schedule(harness)
    schedule(harness, erase=1)
    after = send(harness)
    travel(99)
    assert run(harness).erased == (after,)
    with refused("in_retention"):
        harness.erase(before)
    travel(101)
    assert set(run(harness).erased) == {before, during}


def test_a_file_goes_with_its_first_document_and_takes_no_other(harness, travel):
    ledger, actor = harness.ledger, harness.actor
    harness.register(BILL.replace("bill", "deed"))
    file = archive({"a.txt": TEXT, "b.txt": f"{TEXT}Thanks"})
    label = make_label(file, "both.zip", None, None)
    parent = receive(ledger, file, label, kind_options(ledger, ["bill", "deed"], None), actor=actor)
    bill, deed = load_document(ledger, parent).intake.children
    schedule(harness, None, erase=1)
    schedule(harness, "deed", keep=50)
    travel(2)
    assert run(harness).erased == ()  # Their kinds, and so their schedules, are not known yet.

    set_kind(ledger, bill, "bill", "It is one.", actor=actor)
    set_kind(ledger, deed, "deed", "It is one.", actor=actor)
    set_kind(ledger, deed, "bill", "To be rid of it.", actor=actor)
    with refused("in_retention"):
        harness.erase(parent)
    retention.place_hold(ledger, parent, "Dispute.", actor=actor)
    assert run(harness).held == (bill,)
    retention.release_hold(ledger, parent, None, "Settled.", actor=actor)
    assert (run(harness).erased, state(harness, deed)) == ((bill, parent), "active")


def test_a_part_of_an_undone_split_does_not_take_the_whole_with_it(harness, travel):
    ledger, actor, file = harness.ledger, harness.actor, pdf(invoice("A-101"), invoice("A-102"))
    harness.register(BILL.replace("bill", "deed"))
    label = make_label(file, "joined.pdf", None, None)
    whole = receive(ledger, file, label, kind_options(ledger, ["bill", "deed"], None), actor=actor)
    parts = load_document(ledger, whole).intake.children
    set_kind(ledger, parts[0], "bill", "It looks like one.", actor=actor)
    set_split(ledger, whole, [], "It is one document.", actor=actor)
    set_kind(ledger, whole, "deed", "It is one.", actor=actor)
    schedule(harness, erase=1)
    travel(2)
    assert run(harness).erased == ()
    schedule(harness, "deed", erase=1)
    assert run(harness).erased == (whole, *parts)


@pytest.mark.parametrize("change", ["hold", "schedule"])
def test_what_comes_between_the_decision_and_the_erasure_wins(harness, travel, monkeypatch, change):
    document_id, append = send(harness), runs.append_erasures
    schedule(harness, erase=1)
    travel(2)

    def interrupted(*arguments):
        if change == "hold":
            retention.place_hold(harness.ledger, document_id, "Just now.", actor=harness.actor)
        else:
            schedule(harness, erase=9)
        append(*arguments)

    monkeypatch.setattr(runs, "append_erasures", interrupted)
    assert (run(harness).erased, state(harness, document_id)) == ((), "active")


def test_a_wrong_clock_erases_nothing(harness, travel):
    document_id = send(harness)
    schedule(harness, erase=100)
    travel(365, database=0)
    with refused("clock_in_doubt"):
        run(harness)

    travel(365)
    send(harness)  # The ledger's own time is now wrong too.
    schedule(harness, erase=101)
    asyncio.run(runs.erase_daily(harness.ledger, 0))
    with refused("clock_in_doubt"):
        run(harness, trust_clock=False)
    assert "365 days" in runs.preview(harness.ledger, 0).clock_doubt

    travel(200)
    with refused("clock_in_doubt"):
        run(harness)
    assert state(harness, document_id) == "active"


def test_a_document_that_came_under_a_slow_clock_is_not_erased_early(harness, travel):
    schedule(harness, erase=100)
    travel(-5000)  # It is day 90 in truth, and the document takes the last event's time.
    document_id = send(harness)
    travel(90)
    run(harness)
    travel(150)
    assert run(harness).erased == ()
    travel(191)
    assert run(harness).erased == (document_id,)


def test_a_server_runs_daily_and_gives_a_new_schedule_a_day(harness, travel):
    def step(days):
        travel(days)
        head = harness.head
        asyncio.run(runs.erase_daily(harness.ledger, 0))
        return [each.type for each in harness.ledger.read(head)]

    document_id = send(harness)
    assert step(20) == []
    schedule(harness, erase=300)
    travel(21)
    schedule(harness, erase=3)
    assert (step(21.5), step(21.6)) == (["RetentionRunStarted"], [])

    travel(22.6)
    with Client(harness, with_engine=False) as served:
        for _ in range(100):
            if state(harness, document_id) == "active":
                served.portal.call(asyncio.sleep, 0.1)
    erased = harness.ledger.about(document_id)[-1]
    assert (erased.type, erased.actor) == ("DocumentErased", "system")


def test_over_rest(client, travel):  # noqa: F811
    def post(path, **body):
        return client.post(f"/v1/{path}", json={"reason": "Why."} | body)

    own = client.upload(keep_days=2, erase_after_days=3, reference="a").json()["document_id"]
    other = client.upload(metadata='{"matter": "17"}').json()["document_id"]
    assert problem(client.upload(keep_days=9, erase_after_days=3))[1] == "invalid_request"
    assert problem(post(f"documents/{own}/erasure")) == (409, "in_retention")
    for bad, code in (("bill@1", "invalid_request"), ("bil", "unknown_extractor")):
        assert problem(post("retention/schedules", extractor=bad, keep_days=1))[1] == code
    assert post("retention/schedules", extractor="bill", erase_after_days=5).json()["in_force"]
    assert client.get(f"/v1/documents/{own}/retention").json()["keep_until"]

    post(f"documents/{other}/withdrawal")
    assert problem(post("holds"))[1] == "invalid_request"
    first, second = post("holds?metadata=matter=17").json(), post("holds?all=true").json()
    assert (first["documents"], second["documents"]) == (1, 2)
    assert post("holds?all=true", hold_id=second["hold_id"]).json()["documents"] == 0
    assert problem(post("holds/release?all=true"))[1] == "unknown_hold"
    assert post("holds/release?all=true", hold_id=second["hold_id"]).json() == second

    page = client.get("/v1/retention/due?until=9999-01-01&limit=1").json()
    rest = client.get(f"/v1/retention/due?until=9999-01-01&cursor={page['next_cursor']}").json()
    assert [x["holds"] for x in page["items"] + rest["items"]] == [[], [first["hold_id"]]]
    travel(4)
    assert client.post("/v1/retention/runs", json={"dry_run": True}).json()["erased"] == [own]
    assert client.post("/v1/retention/runs", json={"dry_run": False}).json()["erased"] == [own]
    client.harness.assert_consistent()


def test_from_the_command_line(harness, onrecord, travel):  # noqa: F811
    why = "--reason", "The policy."
    for name in ("bill.txt", "prompt.txt", "answer.txt"):
        Path(name).write_text('{"shop": "Quince"}')
    call = "--extractor", "bill", "--model", "m", "--prompt", "prompt.txt", "--answer", "answer.txt"
    own = onrecord("record", "bill.txt", *call, "--erase-after-days", 60, "--json").json
    document_id = send(harness, reference="a")
    onrecord("retention", "set", "--keep-days", 1, *why, status=2)
    travel(10)
    assert (
        "Due now: 1 document"
        in onrecord("retention", "set", "bill", "--erase-after-days", 5, *why).err
    )
    assert "after 5 days" in onrecord("retention", "list").out
    assert onrecord("retention", "list", "--json").json["periods"]["erase_after_days"] == 5
    assert onrecord("retention", "show", own["document_id"], "--json").json["erase_at"]

    onrecord("retention", "hold", "--reference", "a", *why)
    assert "Would erase 0 documents" in onrecord("retention", "run", "--dry-run").out
    onrecord("retention", "release", "--all", *why)
    assert document_id in onrecord("retention", "due").out
    onrecord("retention", "run", status=2)
    assert onrecord("retention", "run", "--yes", "--trust-clock", "--json").json["erased"] == [
        document_id
    ]
    onrecord("retention", "remove", "bill", *why)
    assert Policy.load(harness.ledger, 0).schedules.in_force == {}
