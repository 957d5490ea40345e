import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from ledger.format.events import ClockReset
from tests.databases import give_up
from tests.harness import refused
from tests.ledger.clocks import clocks_off_by

YEAR = timedelta(days=365)
CREATE_KEY = ("keys", "create", "--role", "writer")


def last_event(harness):
    return harness.ledger.read(harness.head - 1)[0]


def is_now(time):
    return abs(datetime.fromisoformat(time) - datetime.now(UTC)) < timedelta(minutes=5)


def test_a_host_under_faketime_is_overruled_by_the_databases_clock(any_harness):
    if not shutil.which("faketime"):
        give_up("faketime is not installed")
    settings = any_harness.service.settings
    done = subprocess.run(
        ["faketime", "+1 year", sys.executable, "-m", "onrecord", *CREATE_KEY],
        env=os.environ
        | {"ONRECORD_HOME": str(settings.home), "ONRECORD_DATABASE_URL": settings.url},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "This host's clock reads" in done.stderr, done.stderr
    assert last_event(any_harness).type == "PrincipalAdded" and is_now(last_event(any_harness).time)


@pytest.mark.parametrize("wrong", [(YEAR, 0 * YEAR), (-YEAR, 0 * YEAR)])
def test_one_wrong_clock_does_not_reach_the_ledger(harness, caplog, wrong):
    with clocks_off_by(*wrong):
        harness.send()
    assert is_now(last_event(harness).time) and last_event(harness).clock is None
    assert "Set the wrong one" in caplog.text


def test_a_fast_host_does_not_shorten_retention(harness):
    id_ = harness.send().document_id
    with clocks_off_by(YEAR, 0 * YEAR), refused("in_retention"):
        harness.erase(id_, days=30)


def test_an_idle_ledger_goes_on_with_a_warning(onrecord, harness, caplog):
    with clocks_off_by(YEAR):
        onrecord(*CREATE_KEY)
    assert "365 days after the last event" in caplog.text
    assert datetime.fromisoformat(last_event(harness).time) > datetime.now(UTC) + YEAR / 2


def test_a_person_is_asked_about_a_long_gap(onrecord, harness, monkeypatch):
    typing, terminal = os.openpty()
    os.write(typing, b"n\n")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    before = harness.head
    with os.fdopen(terminal) as stdin, os.fdopen(typing), clocks_off_by(YEAR):
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "Is the clock right?" in onrecord(*CREATE_KEY, status=1).err
    assert harness.head == before


def test_a_jump_is_reported_and_recovered_from_without_a_rewrite(onrecord, harness, caplog):
    assert "nothing to reset" in onrecord("reset-clock", "--reason", "Why not.", status=2).err
    with clocks_off_by(YEAR):
        onrecord(*CREATE_KEY)
    caplog.clear()
    first = harness.send().document_id
    between = datetime.now(UTC).isoformat()
    second = harness.send().document_id
    assert caplog.text.count("behind the last event's time") == 2
    assert not is_now(last_event(harness).time) and is_now(last_event(harness).clock)
    assert "reset-clock" in onrecord("verify", "--json").json["caveats"][-1]
    stored = harness.ledger.read()

    onrecord("reset-clock", "--reason", "The clock was a year fast.")
    assert isinstance(last_event(harness).event, ClockReset)
    caplog.clear()
    third = harness.send().document_id
    assert is_now(last_event(harness).time) and not caplog.text
    assert harness.ledger.read(limit=len(stored)) == stored
    assert "set the ledger's time back" in onrecord("verify", "--json").json["caveats"][-1]

    def listed(*options):
        return [line["document_id"] for line in onrecord("list", *options, "--json").lines]

    assert listed("--until", datetime.now(UTC).isoformat()) == [first, second, third]
    assert (listed("--until", between), listed("--since", between)) == ([first], [second, third])
    onrecord("explain", first, "--as-of", between)
    onrecord("explain", second, "--as-of", between, status=1)
    with refused("in_retention"):
        harness.erase(first, days=30)
    with clocks_off_by(timedelta(days=31)):
        harness.erase(first, days=30)
    harness.assert_consistent()
