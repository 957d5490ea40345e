"""An operator who holds the database and the signing key, against an auditor's policy."""

import json
import zipfile
from base64 import b64decode
from datetime import timedelta

import pytest

from tests.app.witness.peers import Authority, answering, own_witness
from tests.harness import open_harness
from tests.ledger.clocks import clocks_off_by
from tests.ledger.facts import cut, drop_triggers, pad, rewrite, run

LONG_AGO = timedelta(days=-200)


def cover_tracks(harness):
    """Makes the ledger, its tree and its signer agree with each other again."""
    run(harness.ledger, "DELETE FROM tree")
    (harness.service.settings.home / "keys" / "checkpoint").unlink()


def failure(onrecord, *arguments):
    return onrecord("verify", *arguments, "--json", status=1).json["error"]["detail"]


def faults(onrecord, witness):
    found = onrecord("witness", "evidence", "--file", witness.file, "--json", status=1)
    return [each["fault"] for each in found.lines]


def test_an_honest_ledger_meets_the_policy(onrecord, harness, log_key, witness, authority):
    document = harness.extract()
    onrecord("approve", document, "--reason", "Fine.")
    policy = "--key", log_key, "--witness", witness.key, "--timestamp-root", authority.root

    found = onrecord("verify", *policy, "--max-delay", 1, "--json").json
    assert found["attested"]["events_witnessed"] == found["events"]
    assert found["attested"]["events_timestamped"] == found["events"]
    assert found["attested"]["checked"] and found["caveats"] == []
    assert "Recorded no later than 20" in onrecord("verify", *policy).out
    assert "unchecked: an operator can make up a witness" in onrecord("verify").out
    assert "according to audit.example/w1+" in " ".join(onrecord("explain", document).out.split())
    assert "— audit.example/w1 " in onrecord("checkpoint").out

    onrecord("bundle", document, "-o", "b.zip")
    assert "according to audit.example/w1+" in onrecord("verify", "b.zip", *policy).out
    timed = onrecord("verify", "b.zip", "--timestamp-root", authority.root).out
    assert "according to Example Time." in timed
    with zipfile.ZipFile("b.zip") as bundle:
        assert b"no later than" in bundle.read("report.html")
        line = json.loads(bundle.read("attestations.jsonl").splitlines()[0])
    (authority.folder / "text").write_text(line["checkpoint"].partition("\n\n")[0] + "\n")
    (authority.folder / "reply").write_bytes(b64decode(line["timestamps"][0]))
    assert b"OK" in authority.openssl("ts -verify -data text -in reply -CAfile root.pem")


def test_rewriting_an_event_is_caught(onrecord, harness, log_key, witness, authority):
    document = harness.extract()
    onrecord("attest")
    drop_triggers(harness.ledger)
    rewrite(harness.ledger, harness.head, actor="someone-else")
    cover_tracks(harness)
    assert "does not match the attested checkpoint" in failure(onrecord)

    run(harness.ledger, "DELETE FROM attestations")
    assert "refuses this one as a fork" in onrecord("attest", status=1).out
    onrecord("verify", "--key", log_key)
    onrecord("bundle", document, "-o", "b.zip")
    for target in ((), ("b.zip",)):
        policy = "--key", log_key, "--witness", witness.key, "--allow-lag"
        assert "not attested by 1 of the given witnesses" in failure(onrecord, *target, *policy)
    assert faults(onrecord, witness)[0] == "fork"


def test_showing_two_histories_is_caught(
    onrecord, harness, log_key, witness, tmp_path, monkeypatch
):
    document = harness.extract()
    onrecord("attest")
    onrecord("backup", "-o", "copy.tar")
    onrecord("correct", document, "total=50.00", "--reason", "For one auditor.")
    policy = "--key", log_key, "--witness", witness.key
    onrecord("verify", *policy)

    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "second"))
    onrecord("restore", "copy.tar")
    shared = onrecord("verify", *policy, "--json").json["events"]
    for _ in range(3):
        onrecord("hold", document, "--reason", "For the other.")
    assert "refuses this one as a fork" in onrecord("attest", status=1).out
    assert f"from position {shared} on are not attested" in failure(onrecord, *policy)
    onrecord("bundle", document, "-o", "b.zip")
    assert "not attested" in failure(onrecord, "b.zip", *policy)
    assert "inconsistent" in faults(onrecord, witness)


def test_cutting_the_tail_is_caught(onrecord, harness, witness, tmp_path):
    onrecord("attest")
    size = harness.ledger.size()
    pad(harness.ledger, 3)
    onrecord("attest")
    drop_triggers(harness.ledger)
    cut(harness.ledger, size + 1)
    cover_tracks(harness)
    assert "rewritten or cut" in failure(onrecord)
    run(harness.ledger, "DELETE FROM attestations WHERE size > :size", size=size)
    assert "refuses a rollback" in onrecord("attest", status=1).out
    assert faults(onrecord, witness) == ["rollback"]
    (tmp_path / "kept").write_text(onrecord("witness", "checkpoint", "--file", witness.file).out)
    assert "it is missing" in failure(onrecord, "--checkpoint", "kept")


@pytest.mark.parametrize("trusted", ["witness", "authority"])
def test_backdating_is_caught(onrecord, tiny, tmp_path, monkeypatch, authority, trusted):
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "fresh"))
    with clocks_off_by(LONG_AGO), open_harness(tmp_path / "fresh", tiny) as fresh:
        document, last = fresh.extract(), fresh.head
        log_key = fresh.service.signer.verifier_key()
    with own_witness(tmp_path / "w1.db", log_key) as witness:
        monkeypatch.setenv("ONRECORD_WITNESSES", witness.setting)
        onrecord("approve", document, "--reason", "Today.")
        onrecord("bundle", document, "-o", "b.zip")
    policy = (
        ("--witness", witness.key) if trusted == "witness" else ("--timestamp-root", authority.root)
    )

    [run_] = onrecord("verify", *policy, "--json").json["attested"]["misdated"]
    assert (run_["first"], run_["last"]) == (0, last)
    for target in ((), ("b.zip",)):
        assert "200 days before its first attestation" in onrecord("verify", *target, *policy).out
        assert "may be backdated" in failure(onrecord, *target, *policy, "--max-delay", 24)
    [warning] = onrecord("explain", document, "--json").json["attested"]["warnings"]
    assert "200 days before" in warning
    assert "may be backdated" in " ".join(onrecord("explain", document).out.split())


def test_an_operators_own_authority_and_witness_count_for_nothing(
    onrecord, log_key, openssl_ts, witness, tmp_path, monkeypatch
):
    (tmp_path / "own").mkdir()
    lookalike = Authority(tmp_path / "own")
    with answering(lookalike.reply) as url:
        monkeypatch.setenv("ONRECORD_TIMESTAMP_URLS", url)
        monkeypatch.setenv("ONRECORD_TIMESTAMP_ROOTS", str(lookalike.root))
        onrecord("attest")
    assert "does not verify" in failure(onrecord, "--timestamp-root", openssl_ts.root)
    with own_witness(tmp_path / "own" / "w1.db", log_key) as auditors:
        assert "not attested" in failure(onrecord, "--witness", auditors.key)
