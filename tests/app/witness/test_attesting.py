"""The ledger's side: sending checkpoints, and going on when nobody answers."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from app.audit.verify.attesters import list_attesters
from app.audit.verify.integrity import verify_ledger
from app.cli.listening import address_of, bind
from ledger.attest import export, signer, store
from onrecord.proofs.policy import Policy
from onrecord.proofs.timestamps import read_roots, timestamp_request
from tests.app.witness.peers import answering, own_witness
from tests.e2e.conftest import eventually
from tests.harness import open_harness
from tests.ledger.facts import pad, run


def test_an_outside_witness_cosigns_and_follows_a_rotation(
    onrecord, harness, log_key, tmp_path, monkeypatch
):
    if not (program := shutil.which("aics-witness")):
        pytest.skip("aics-witness is not on the path; .ci/run installs it")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with bind("127.0.0.1", 0) as free:
        port = free.getsockname()[1]

    def outside(*arguments):
        command = [program, *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def serve():
        process = subprocess.Popen([program, "serve"], env=env, stderr=subprocess.DEVNULL)
        process.close = lambda: (process.terminate(), process.wait())
        return closing(process)

    key = outside("init", "--name", "outside.example/w", "--listen", f"127.0.0.1:{port}").strip()
    origin = log_key.partition("+")[0]
    outside("add-log", "--origin", origin, "--vkey", log_key)
    monkeypatch.setenv("ONRECORD_WITNESSES", f"{key} http://127.0.0.1:{port}")
    with serve():
        eventually(is_listening, 60)
        onrecord("attest")
        for number in range(6):
            harness.send(f"Total {number}.00")
        run(harness.ledger, "DELETE FROM attestations")  # So that it starts from a 409.
        onrecord("attest")
        onrecord("verify", "--key", log_key, "--witness", key, "--max-delay", 1)
        new_key = onrecord("signing-key", "rotate").out.strip()
        assert "After a rotation" in onrecord("attest", status=1).out
    outside("add-log", "--origin", origin, "--vkey", new_key)
    with serve():
        eventually(is_listening, 60)
        onrecord("attest")
    verified = onrecord("verify", "--key", log_key, "--witness", key)
    assert "according to outside.example/w+" in verified.out


def test_a_rotation_waits_for_the_witness_to_be_given_the_key(onrecord, log_key, witness):
    onrecord("attest")
    new_key = onrecord("signing-key", "rotate").out.strip()
    state = onrecord("attest", "--status", "--json").json
    assert state["lag_events"] == 1 and "After a rotation" in state["error"]
    witness.logs.clear()
    witness.trust(new_key)
    assert onrecord("attest", "--json").json["error"] is None
    onrecord("verify", "--key", log_key, "--witness", witness.key)


def test_a_workspace_has_its_own_witnesses(onrecord, witness, monkeypatch):
    onrecord("workspaces", "create", "acme")
    onrecord("workspaces", "set", "acme", "witnesses=no key", status=2)
    monkeypatch.setenv("ONRECORD_WORKSPACE", "acme")
    onrecord("keys", "create", "--role", "auditor")
    assert onrecord("attest", "--json").lines == []
    onrecord("workspaces", "set", "acme", f"witnesses={witness.setting}")
    assert "does not know this log" in onrecord("attest", status=1).out
    witness.trust(onrecord("signing-key", "show").out)
    onrecord("attest")
    onrecord("verify", "--witness", witness.key)


def test_a_silent_witness_stops_no_work_and_its_lag_shows(
    onrecord, harness, log_key, witness, tmp_path, monkeypatch
):
    monkeypatch.setattr(signer, "HURRIED_SECONDS", 1)
    document = harness.extract()
    with own_witness(tmp_path / "w2.db", log_key) as second, bind("127.0.0.1", 0) as silent:
        silent.listen()
        url = address_of(silent, "127.0.0.1")
        monkeypatch.setenv("ONRECORD_WITNESSES", f"{second.key} {url}, {witness.setting}")
        assert "not attested" in onrecord("approve", document, "--reason", "Fine.").err
        absent, present = onrecord("attest", "--status", "--json").lines
        assert absent["lag_events"] == harness.ledger.size() and absent["lag_seconds"] > 0
        assert absent["error"] and (present["lag_events"], present["error"]) == (0, None)

        onrecord("bundle", document, "-o", "b.zip")
        assert onrecord("attest", "--status", "--json").lines[0]["tried_at"] == absent["tried_at"]
        both = "--witness", witness.key, "--witness", second.key
        onrecord("verify", "b.zip", *both, "--quorum", 1)
        onrecord("verify", "b.zip", *both, status=1)

        monkeypatch.setenv("ONRECORD_WITNESSES", f"{second.setting}\n{witness.setting}")
        onrecord("attest")
        onrecord("verify", *both)


@pytest.mark.parametrize("answer", [b"", b"<html>", b"x" * 70_000, None], ids=range(4))
def test_a_wrong_answer_is_not_kept(onrecord, harness, witness, authority, monkeypatch, answer):
    if answer is None:  # The right text, and another request's nonce.
        text = harness.service.signer.checkpoint().partition("\n\n")[0] + "\n"
        answer = authority.reply(timestamp_request(text).as_bytes())
    with answering(lambda _: answer) as url:
        monkeypatch.setenv("ONRECORD_WITNESSES", f"{witness.key} {url}")
        monkeypatch.setenv("ONRECORD_TIMESTAMP_URLS", f"{url}/secret")
        result = onrecord("attest", "--json", status=1)
    assert [bool(state["error"]) for state in result.lines] == [True, True]
    assert list(store.beyond(harness.ledger, 0)) == [] and "secret" not in result.out + result.err


def test_each_attester_keeps_its_own_pace_on_either_database(
    tiny, tmp_path, database_url, authority, monkeypatch
):
    monkeypatch.setattr(store, "_BATCH", 1)
    with open_harness(tmp_path / "any", tiny, database_url) as first:
        log_key = first.service.signer.verifier_key()
    with own_witness(tmp_path / "w.db", log_key) as peer:
        monkeypatch.setenv("ONRECORD_WITNESSES", peer.setting)
        with open_harness(tmp_path / "any", tiny, database_url) as opened:
            ledger, own = opened.ledger, opened.service.signer

            def lags():
                return [state.lag_events for state in list_attesters(ledger, own.attesters)]

            own.attest_on_schedule()
            pad(ledger, 2)
            own.attest_on_schedule()
            assert lags() == [2, 2]
            assert "— audit.example/w " in own.attested_checkpoint(with_timestamps=False)
            assert lags() == [0, 2]
            run(ledger, "UPDATE attesters SET tried_at = '2020-01-01T00:00:00.000000Z'")
            own.attest_on_schedule()
            assert lags() == [0, 0]

            roots = tuple(read_roots(authority.root.read_bytes()))
            found = verify_ledger(ledger, own, policy=Policy((peer.witness.key,), None, roots))
            assert found.attested.events_witnessed == ledger.size()
            run(ledger, "UPDATE attestations SET time = '2020-01-01T00:00:00.000000Z'")
            [last_of_the_hour] = export.for_range(ledger, 0, ledger.size()).splitlines()
            assert json.loads(last_of_the_hour)["consistency"] == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"WITNESSES": "http://127.0.0.1/secret"}, "a witness's key, a space"),
        ({"WITNESSES": "{log} http://127.0.0.1/secret"}, "type 0x04"),
        ({"TIMESTAMP_URLS": "http://127.0.0.1/secret"}, "needs ONRECORD_TIMESTAMP_ROOTS"),
        ({"TIMESTAMP_URLS": "http://127.0.0.1", "TIMESTAMP_ROOTS": "none.pem"}, "No such file"),
        ({"TIMESTAMP_URLS": "http://127.0.0.1", "TIMESTAMP_ROOTS": __file__}, "no certificate"),
    ],
)
def test_a_bad_setting_is_named(onrecord, log_key, monkeypatch, settings, words):
    for name, value in settings.items():
        monkeypatch.setenv(f"ONRECORD_{name}", value.format(log=log_key))
    error = onrecord("attest", status=2).err
    assert words in error and "secret" not in error
