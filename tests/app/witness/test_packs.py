"""A pack carries the attestations of its period, and is held to the auditor's policy."""

import zipfile

from onrecord import verifier
from tests.app.witness.peers import own_witness
from tests.app.witness.test_operator import LONG_AGO, cover_tracks, failure
from tests.harness import open_harness
from tests.ledger.clocks import clocks_off_by
from tests.ledger.facts import cut, drop_triggers, run

PACK = "pack", "--since", "2020-01-01", "--sample", 1, "--seed", "s", "-o", "p.zip"


def test_a_document_that_was_attested_cannot_be_left_out(
    onrecord, harness, log_key, witness, authority
):
    policy = "--key", log_key, "--witness", witness.key, "--timestamp-root", authority.root
    harness.extract()
    size = harness.ledger.size()
    harness.extract()
    onrecord(*PACK)
    assert "Recorded no later than" in onrecord("verify", "p.zip", *policy, "--max-delay", 2).out
    with zipfile.ZipFile("p.zip") as pack:
        assert "— audit.example/w1 " in pack.read("checkpoint.txt").decode()

    alone = ["p.zip", "--key", log_key, "--witness", witness.key]
    assert verifier.main(alone) == 0

    drop_triggers(harness.ledger)
    cut(harness.ledger, size)
    cover_tracks(harness)
    run(harness.ledger, "DELETE FROM attestations")
    onrecord(*PACK)
    # An authority stamps whatever it is shown. Only a witness remembers.
    onrecord("verify", "p.zip", "--key", log_key, "--timestamp-root", authority.root)
    assert "not attested by 1 of the given witnesses" in failure(onrecord, "p.zip", *policy)
    assert verifier.main(alone) == 1


def test_a_backdated_document_is_named(onrecord, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "fresh"))
    with clocks_off_by(LONG_AGO), open_harness(tmp_path / "fresh", tiny) as fresh:
        fresh.extract()
        log_key = fresh.service.signer.verifier_key()
    assert "rest on the operator's clock" in onrecord("verify").out
    with own_witness(tmp_path / "w1.db", log_key) as witness:
        monkeypatch.setenv("ONRECORD_WITNESSES", witness.setting)
        onrecord(*PACK)
    policy = "--key", log_key, "--witness", witness.key
    assert "200 days before its first attestation" in onrecord("verify", "p.zip", *policy).out
    assert "may be backdated" in failure(onrecord, "p.zip", *policy, "--max-delay", 24)
