from pathlib import Path

import pytest


def test_a_restored_home_reads_as_the_old_one_did(onrecord, harness, monkeypatch):
    id_ = harness.extract()
    written = onrecord("backup", "-o", "old.tar", "--json")
    assert "holds the signing key" in written.err
    questions = (["explain", id_], ["rebuild", "--check"], ["verify"], ["checkpoint"], ["list"])
    answers = [onrecord(*question, "--json").lines for question in questions]
    answers[2][0]["reads"] -= 1  # The backup is itself a read, recorded once it is written.

    monkeypatch.setenv("ONRECORD_HOME", "new")
    assert "no ledger" in onrecord("backup", "-o", "none.tar", status=1).err
    restored = onrecord("restore", "old.tar", "--json")
    assert restored.json == written.json and "verify --checkpoint" in restored.err
    assert [onrecord(*question, "--json").lines for question in questions] == answers
    assert "holds a ledger" in onrecord("restore", "old.tar", status=1).err


def test_an_older_backup_goes_on_under_a_new_signer(onrecord, harness, monkeypatch):
    id_ = harness.extract()
    old_key = onrecord("backup", "-o", "old.tar", "--json").json["key"]
    Path("covered.txt").write_text(harness.service.signer.checkpoint())
    harness.erase(id_)
    Path("newest.txt").write_text(harness.service.signer.checkpoint())

    monkeypatch.setenv("ONRECORD_HOME", "new")
    restore = ("restore", "old.tar", "--checkpoint", "newest.txt")
    assert "--new-signer" in onrecord(*restore, status=1).err
    told = onrecord(*restore, "--new-signer").err
    assert "Erasures" in told and "new verifier key" in told and old_key not in told
    assert "Quince" in onrecord("explain", id_).out
    onrecord("erase", id_, "--reason", "Again.", "--yes")
    onrecord("verify")

    as_of_old = ("verify", "--key", old_key, "--json")
    found = onrecord(*as_of_old, "--checkpoint", "covered.txt").json
    assert found["events_signed"] < found["events"] and "now signed by" in found["caveats"][0]
    onrecord(*as_of_old, "--checkpoint", "newest.txt", status=1)
    onrecord(*as_of_old, "--checkpoint", "new/keys/checkpoint", status=1)
    onrecord(*as_of_old, status=1)


@pytest.mark.parametrize("setting", ["ONRECORD_HOME", "ONRECORD_DATABASE_URL"])
def test_a_mistyped_place_passes_no_check_and_gets_no_ledger(onrecord, monkeypatch, setting):
    monkeypatch.setenv(setting, "typo" if setting == "ONRECORD_HOME" else "sqlite:///typo")
    for command in (["verify"], ["rebuild", "--check"], ["backup", "-o", "none.tar"]):
        error = onrecord(*command, "--json", status=1).json["error"]
        assert error["code"] == "no_ledger" and setting in error["detail"]
    assert not Path("typo").exists()


def test_a_moved_ledger_keeps_its_signer_and_is_backed_up_only_with_its_key(
    onrecord, postgres_url, monkeypatch
):
    onrecord("backup", "-o", "move.tar")
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres_url)
    onrecord("restore", "move.tar")
    monkeypatch.setenv("ONRECORD_HOME", "keyless")
    assert onrecord("checkpoint", "--json", status=1).json["error"]["code"] == "key_elsewhere"
    assert "not in this home" in onrecord("backup", "-o", "none.tar", status=1).err
    assert not Path("none.tar").exists()
