"""Homes as they are handed around: without their keys, sharing a file, and read-only."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

FIRST_RELEASE = Path(__file__).parents[2] / "released" / "v1"
CREATE_KEY = ("keys", "create", "--role", "writer")
# Root ignores permissions, unless it gives up that capability.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
RUN_EACH = """
import contextlib, io, json, sys
from app.cli.main import run
for command in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run([*command, "--json"])
    print(printed.getvalue().splitlines()[0])
"""


def unpack_first_release(home):
    with tarfile.open(FIRST_RELEASE / "backup.tar") as backup:
        backup.extractall(home, filter="data")
    return home


def error_of(result):
    return result.json["error"]["code"]


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "first release"])
def test_a_home_without_its_keys_starts_no_signer_by_itself(
    onrecord, tmp_path, monkeypatch, is_old
):
    monkeypatch.setenv("ONRECORD_HOME", str(home := tmp_path / "copied"))
    unpack_first_release(home) if is_old else onrecord(*CREATE_KEY)
    shutil.rmtree(home / "keys")

    assert "stays unsigned" in onrecord(*CREATE_KEY).err
    for command in (["checkpoint"], ["signing-key", "show"], ["backup", "-o", "copy.tar"]):
        assert error_of(onrecord(*command, "--json", status=1)) == "key_elsewhere"
    assert not (home / "keys" / "signing.key").exists()
    assert "whose key is not in this home" in onrecord("verify", "--json").json["caveats"][-1]

    key = onrecord("signing-key", "start", "--reason", "The key is lost.", "--json").json["key"]
    assert onrecord("checkpoint", "--json").json["key"] == key
    verified = onrecord("verify", "--json").json
    assert verified["signatures_checked"] and "no handover" in verified["caveats"][-1]
    assert "already holds" in onrecord("signing-key", "start", "--reason", "Again.", status=1).err


def test_homes_on_one_database_have_one_signer_at_a_time(onrecord, database_url, monkeypatch):
    def at(home, *command, status=0):
        monkeypatch.setenv("ONRECORD_HOME", home)
        return onrecord(*command, "--json", status=status)

    monkeypatch.setenv("ONRECORD_DATABASE_URL", database_url)
    first_key = at("first", "checkpoint").json["key"]
    at("second", *CREATE_KEY)
    assert error_of(at("second", "checkpoint", status=1)) == "key_elsewhere"

    at("second", "signing-key", "start", "--reason", "The first host is gone.")
    assert error_of(at("first", "checkpoint", status=1)) == "key_elsewhere"
    assert at("first", "signing-key", "start", "--reason", "It is back.").json["key"] == first_key
    assert error_of(at("second", "checkpoint", status=1)) == "key_elsewhere"


def run_read_only(home, *commands):
    def contents():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    for path in [home, *home.rglob("*")]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    before = contents()
    done = subprocess.run(
        [*AS_A_USER, sys.executable, "-c", RUN_EACH, json.dumps(commands, default=str)],
        env=os.environ | {"ONRECORD_HOME": str(home)},
        cwd=FIRST_RELEASE.parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and contents() == before, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_read_only_home_of_the_first_release_is_read_and_never_written(tmp_path):
    id_ = next(iter(json.loads((FIRST_RELEASE / "facts.json").read_text())))
    found, verified, explained, saved, checked, packed, audited, *refusals = run_read_only(
        unpack_first_release(tmp_path / "handed over?"),
        ["list", "--text", "SCON 2023-03", "--range", "date=2023-03-14..2023-03"],
        ["verify"],
        ["explain", id_],
        ["backup", "-o", tmp_path / "copy.tar"],
        ["rebuild", "--check"],
        ["pack", "--since=2000-01-01", "--sample=2", "--seed=s", "-o", tmp_path / "q.zip"],
        ["verify", tmp_path / "q.zip", "--key", FIRST_RELEASE / "key.txt"],
        *(CREATE_KEY, ["scrub"], ["rebuild"], ["migrate"]),
    )
    assert found["conclusions"][0]["values"]["date"] == "2023-03-14"
    assert verified["signatures_checked"] and saved["events"] == verified["events"]
    assert explained["conclusions"] and checked["num_drifted"] == 0
    assert audited["sample"] == packed["sample"] != []
    assert ["is read-only" in each["error"]["detail"] for each in refusals] == [True] * 4


@pytest.mark.parametrize("left_out", ["*-shm", "signing.key"])
def test_a_read_only_copy_of_a_running_home_includes_its_log(harness, tmp_path, left_out):
    harness.send()
    harness.service.sign()
    # By another process: closing an SQLite file would drop this one's locks on it.
    subprocess.run(["cp", "-r", harness.service.settings.home, tmp_path / "copy"], check=True)
    next((tmp_path / "copy").rglob(left_out)).unlink()
    [verified] = run_read_only(tmp_path / "copy", ["verify"])
    assert verified["events"] == verified["events_signed"] == harness.ledger.size()
