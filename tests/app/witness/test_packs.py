"""A pack carries the attestations of its period, and is held to the auditor's policy."""

import time
import zipfile
from datetime import timedelta
from types import SimpleNamespace

from typer import Exit

from app.audit.search.reads import find_reads
from app.cli.commands.intake import watch
from app.state.search import Filter, search
from ledger.attest import store
from onrecord import verifier
from tests.app.witness.peers import Authority, own_witness
from tests.app.witness.test_operator import LONG_AGO, cover_tracks, failure
from tests.harness import TEXT, open_harness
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


def test_timestamps_alone_date_a_pack(onrecord, tiny, tmp_path, monkeypatch, authority):
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "fresh"))
    with clocks_off_by(LONG_AGO), open_harness(tmp_path / "fresh", tiny) as fresh:
        fresh.send()
    onrecord(*PACK)
    policy = "--timestamp-root", authority.root
    assert "according to Example Time" in onrecord("verify", "p.zip", *policy).out
    assert "200 days before" in failure(onrecord, "p.zip", *policy, "--max-delay", 24)
    (tmp_path / "other").mkdir()
    stranger = Authority(tmp_path / "other", "Other Time")
    assert "not attested" in failure(onrecord, "p.zip", "--timestamp-root", stranger.root)


def test_watch_records_its_reads_and_is_attested_while_it_runs(
    onrecord, harness, witness, tmp_path, monkeypatch
):
    def look_and_stop(_):
        if reads := list(find_reads(harness.ledger, action="watch")):
            seen.append((reads[0].sealed, next(store.beyond(harness.ledger, 0)).size))
        elif not list(search(harness.ledger, Filter(), harness.head)):
            return
        raise Exit

    seen = []
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text(TEXT)
    monkeypatch.setattr("app.records.reads.SEAL_AFTER", timedelta())
    monkeypatch.setattr(
        watch, "time", SimpleNamespace(monotonic=time.monotonic, sleep=look_and_stop)
    )
    onrecord("watch", "in", "--extractor", "bill", "--settle", 0)
    assert seen == [(True, harness.ledger.size())]
