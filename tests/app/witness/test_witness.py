"""The witness's side of the protocol."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from app.witness.witness import Witness
from onrecord.errors import OnrecordError
from onrecord.proofs import merkle
from onrecord.proofs.notes import Checkpoint, Note, SigningKey, read_checkpoint
from onrecord.proofs.witness_request import WitnessRequest
from tests.app.witness.peers import own_witness

LOG = SigningKey("log.example/a", bytes(32))


def request(old, history, key=LOG):
    """`history` has one letter for each event."""
    leaves = [merkle.leaf_hash(letter.encode()) for letter in history]
    path = merkle.consistency_path(old, len(leaves)) if old <= len(leaves) else []
    proof = tuple(merkle.root(leaves[span.start : span.stop]) for span in path)
    note = Note.signed(Checkpoint(key.name, len(leaves), merkle.root(leaves)).to_text(), key)
    return WitnessRequest(old, proof, note).to_text().encode()


def add(witness, body):
    return witness.add_checkpoint(body, [LOG.verifier])


@pytest.fixture
def seen(tmp_path):
    witness = Witness.open_or_create(tmp_path / "witness.db")
    assert add(witness, request(0, "abc")).status == 200
    assert add(witness, request(3, "abcde")).status == 200
    return witness


@pytest.mark.parametrize(
    ("body", "status", "fault"),
    [
        (request(5, "abcdX"), 422, "fork"),
        (request(0, "abX"), 409, "fork"),
        (request(5, "abcdXfg"), 422, "inconsistent"),
        (request(0, "abcd"), 409, "rollback"),
        (request(5, "abcd"), 400, "rollback"),
        (request(3, "abcdef"), 409, None),
        (request(5, "abcdef", SigningKey(LOG.name, b"1" * 32)), 403, None),
        (request(0, "a", SigningKey("log.example/b", bytes(32))), 404, None),
        (request(5, "abcdef").replace(b"\n6\n", b"\n7\n"), 403, None),
        (request(5, "abcdef").replace(b"old 5", b"old 05"), 400, None),
        (b"\xff", 400, None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_refusal_changes_nothing_and_outlives_a_restart(seen, tmp_path, body, status, fault):
    before = seen.checkpoints()
    assert [add(seen, body).status for _ in range(2)] == [status, status]
    restarted = Witness.open_or_create(tmp_path / "witness.db")
    assert (restarted.key, restarted.checkpoints()) == (seen.key, before)
    assert [each.fault for each in restarted.evidence()] == ([fault] if fault else [])
    for each in restarted.evidence():
        assert each.cosigned != each.refused
        for signed in (each.cosigned, each.refused):
            LOG.verifier.verify(Note.from_text(signed))
    assert add(restarted, request(5, "abcdef")).status == 200


def test_a_bad_proof_of_an_honest_checkpoint_is_no_lasting_evidence(seen):
    honest = WitnessRequest.from_text(request(5, "abcdef").decode())
    assert add(seen, WitnessRequest(5, (), honest.note).to_text().encode()).status == 422
    assert add(seen, honest.to_text().encode()).status == 200
    assert seen.evidence() == []


def test_of_rival_histories_sent_at_once_one_is_cosigned(seen):
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda last: add(seen, request(5, f"abcde{last}")), "uvwxyz")
    assert sorted(reply.status for reply in replies) == [200, *[409] * 5]


def test_it_speaks_the_protocol_over_http(tmp_path):
    with (
        own_witness(tmp_path / "w.db", LOG.verifier.to_text()) as peer,
        httpx2.Client(base_url=peer.url) as client,
    ):
        cosigned = client.post("/add-checkpoint", content=request(0, "abc"))
        stale = client.post("/add-checkpoint", content=request(0, "abcd"))
        assert client.post("/add-checkpoint", content=b"x" * 40_000).status_code == 413
    note, _ = read_checkpoint(request(0, "abc").decode().partition("\n\n")[2] + cosigned.text)
    peer.witness.key.verify(note)
    assert (stale.status_code, stale.text) == (409, "3\n")
    assert stale.headers["content-type"] == "text/x.tlog.size"
    assert peer.file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("file", "name", "words"),
    [("witness.db", "other", "is named"), ("new.db", "a b", "no space"), ("text", None, "cannot")],
)
def test_a_wrong_file_or_name_is_refused(seen, tmp_path, file, name, words):
    (tmp_path / "text").write_text("Not a database, and long enough to tell.")
    with pytest.raises(OnrecordError, match=words):
        Witness.open_or_create(tmp_path / file, name)
