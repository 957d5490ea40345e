"""Whatever a release stored, every later version opens, verifies, rebuilds and replays."""

import json
import re
import sqlite3
import tarfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import structlog

from ledger.format.events import EVENT_TYPES
from onrecord import verifier
from tests.released.golden import facts
from tests.released.steps import onrecord

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/backup.tar"))
FORMAT = (Path(__file__).parents[2] / "docs" / "format.md").read_text()


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    structlog.reset_defaults()


def unpacked(release, home):
    """The home as that release left it."""
    with tarfile.open(release / "backup.tar") as backup:
        backup.extractall(home, filter="data")
    return home / "ledger.db"


def as_far_as(expected, found):
    """What was found, less the keys that have been added since."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: as_far_as(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(as_far_as, expected, found))
    return found


def assert_whole(release):
    """Gives the digest of the rebuilt state."""
    kept = "--checkpoint", release / "checkpoint.txt", "--key", release / "key.txt"
    [verified] = onrecord("verify", *kept)
    assert verified["events"] == int((release / "checkpoint.txt").read_text().splitlines()[1])
    expected = json.loads((release / "facts.json").read_text())
    assert as_far_as(expected, facts()) == expected
    [rebuilt] = onrecord("rebuild")
    assert onrecord("rebuild", "--check")[0]["digest"] == rebuilt["digest"]
    return rebuilt["digest"]


def test_a_home_opens_in_place_and_its_backup_on_either_database(
    release, home, database_url, monkeypatch
):
    unpacked(release, home)
    in_place = assert_whole(release)

    monkeypatch.setenv("ONRECORD_HOME", str(home.with_name("other")))
    monkeypatch.setenv("ONRECORD_DATABASE_URL", database_url)
    onrecord("restore", release / "backup.tar")
    assert assert_whole(release) == in_place


def test_a_home_takes_more_events_under_its_old_key(release, home):
    unpacked(release, home)
    [found] = onrecord("list", "--reference", "A-1", "--value", "total=9.50")
    onrecord("hold", found["document_id"], "--reason", "Years later.")
    onrecord("verify", "--checkpoint", release / "checkpoint.txt", "--key", release / "key.txt")


@pytest.mark.real_model
def test_its_answers_replay_to_the_same_bits(release, home):
    unpacked(release, home)
    status = 1 if release.name == "v1" else None
    verdicts = Counter(line["verdict"] for line in onrecord("replay", "--all", status=status))
    if release.name == "v1":
        # One answer came from a server.
        assert verdicts == {"identical": 4, "inputs_erased": 1, "model_unavailable": 1}
    assert verdicts["identical"] >= 2
    assert verdicts.keys() <= {"identical", "inputs_erased", "model_unavailable", "reported"}


@pytest.mark.real_model
def test_its_bundle_verifies_and_replays(release, home):
    [verified] = onrecord("verify", release / "bundle.zip", "--key", release / "key.txt")
    assert verified["signatures_checked"]
    replayed = onrecord("replay", release / "bundle.zip")
    assert [line["verdict"] for line in replayed] == ["identical"] * 2
    assert not home.exists()


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)
def test_its_pack_verifies_in_both_verifiers(release, tmp_path):
    given = str(release / "pack.zip"), "--key", str(release / "key.txt"), "--seed", "golden"
    [verified] = onrecord("verify", *given, "--unpack", tmp_path / "pack")
    assert verified["signatures_checked"] and (tmp_path / "pack" / "report.html").exists()
    assert verifier.main(list(given)) == 0


def test_every_kind_of_event_is_in_a_golden_ledger_and_in_the_manual(tmp_path):
    stored = set()
    for release in RELEASES:
        with closing(sqlite3.connect(unpacked(release, tmp_path / release.name))) as database:
            envelopes = [
                json.loads(raw) for [raw] in database.execute("SELECT envelope FROM events")
            ]
        stored |= {(each["type"], each["type_version"]) for each in envelopes}
    assert {(name, kind.type_version) for name, kind in EVENT_TYPES.items()} <= stored

    for name, kind in EVENT_TYPES.items():
        [row] = [line for line in FORMAT.splitlines() if line.startswith(f"| `{name}`")]
        own = kind.model_fields.keys() - {"document_id", "extraction_id"}
        assert own <= set(re.findall(r"`(\w+)`", row)), name


def test_the_manual_is_enough_to_read_a_ledger(release, home, monkeypatch, capsys):
    [program] = re.findall(r"```python\n(.*?)```", FORMAT, re.DOTALL)
    monkeypatch.chdir(unpacked(release, home).parent)
    exec(program, {})

    *answers, root = capsys.readouterr().out.splitlines()
    assert root == (release / "checkpoint.txt").read_text().splitlines()[2]
    told = json.loads((release / "facts.json").read_text()).values()
    asked = (x for each in told for x in (*each["extractions"], each.get("intake")) if x)
    calls = sorted((call for x in asked for call in x["calls"]), key=lambda call: call["position"])
    assert answers == [repr(call["raw_output"]) for call in calls if call["raw_output"]] != []
