"""Checkpoints and key rotation."""

import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.format.events import SIGNERS
from ledger.signing.keystore import Keystore
from ledger.signing.signer import CheckpointSigner
from ledger.verify.verifier import verify
from onrecord.errors import LedgerError
from onrecord.proofs import merkle
from onrecord.proofs.notes import Note, NoteError, SigningKey, read_checkpoint
from onrecord.proofs.trust import trusted_keys
from tests.ledger.facts import ACTOR, cut, drop_triggers, pad, rewrite, run


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "keys"


@pytest.fixture
def signer(ledger, folder):
    return CheckpointSigner(ledger, folder)


def refusal(call, *arguments):
    with pytest.raises(LedgerError) as caught:
        call(*arguments)
    return caught.value.code


def keyring(ledger, pinned):
    return trusted_keys(pinned, [envelope.event for envelope in ledger.about(SIGNERS)])


def test_asking_what_was_signed_creates_nothing(signer, folder):
    assert (signer.last(), signer.existing_key(), folder.exists()) == (None, None, False)


def test_checkpoints_and_receipts_verify_offline(ledger, signer, folder):
    trusted = keyring(ledger, signer.verifier_key())
    assert trusted.checkpoint(signer.checkpoint()).size == 0
    envelopes = pad(ledger, 20)
    signed = signer.checkpoint()

    assert trusted.checkpoint(signed).root == merkle.root(
        merkle.leaf_hash(e.raw) for e in envelopes
    )
    assert (
        signed
        == signer.checkpoint()
        == signer.last()
        == CheckpointSigner(ledger, folder).checkpoint()
    )
    assert trusted.receipt(signer.receipt(7), envelopes[7].raw).size == ledger.size() == 20
    assert refusal(trusted.receipt, signer.receipt(7), envelopes[8].raw) == "bad_proof"
    assert refusal(signer.receipt, 20) == "out_of_range"
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}


def test_a_statement_cannot_pass_for_a_checkpoint(ledger, signer):
    note = Note.from_text(signer.sign("heads"))
    keyring(ledger, signer.verifier_key()).current.verify(note)
    assert note.text == "heads\n"
    with pytest.raises(NoteError):
        signer.sign(read_checkpoint(signer.checkpoint())[0].text)


def test_signers_that_share_a_folder_agree(ledger, rival, folder):
    def work(number):
        store = (ledger, rival)[number % 2]
        signer = CheckpointSigner(store, folder)
        pad(store, 9)
        key = signer.rotate(ACTOR) if number % 4 == 0 else signer.verifier_key()
        return key, signer.checkpoint()

    with ThreadPoolExecutor(8) as pool:
        keys, checkpoints = zip(*pool.map(work, range(8)), strict=True)
    for key in set(keys):
        assert verify(ledger, checkpoints=checkpoints, key=key).events == 74


@pytest.mark.parametrize("size", [32, 37])
@pytest.mark.parametrize("fault", ["cut", "cut and regrown", "rewritten", "rewritten with tree"])
def test_a_contradicting_log_is_never_signed(ledger, signer, size, fault):
    pad(ledger, size)
    signed = signer.checkpoint()
    drop_triggers(ledger)
    if fault.startswith("cut"):
        cut(ledger, size - 2)
        pad(ledger, 5 if fault == "cut and regrown" else 0)
    else:
        rewrite(ledger, 3, actor="nobody")
    if fault == "rewritten with tree":
        run(ledger, "DELETE FROM tree")
    assert refusal(signer.checkpoint) == refusal(signer.rotate, ACTOR) == "checkpoint_contradicted"
    assert signer.last() == signed


@pytest.mark.parametrize("position", [1, 2])
def test_events_altered_before_their_first_checkpoint_are_not_signed(ledger, signer, position):
    raw = pad(ledger, 3)[position].raw.replace(b"clerk", b"clark")
    drop_triggers(ledger)
    run(ledger, "UPDATE events SET envelope = :raw WHERE position = :at", raw=raw, at=position)
    assert (refusal(signer.checkpoint), signer.last()) == ("damaged", None)


def test_a_planted_tree_node_is_not_signed(ledger, signer):
    pad(ledger, 16)
    run(ledger, "INSERT INTO tree VALUES (16, 4, :digest)", digest=bytes(32))
    assert refusal(signer.checkpoint) == "damaged"
    run(ledger, "DELETE FROM tree")
    assert verify(ledger, checkpoints=[signer.checkpoint()]).events == 16


def test_old_checkpoints_verify_after_rotations_under_any_of_the_keys(ledger, signer):
    keys, checkpoints = [signer.verifier_key()], []
    for _ in range(2):
        pad(ledger, 2)
        checkpoints.append(signer.checkpoint())
        keys.append(signer.rotate(ACTOR))
    assert len(set(keys)) == 3
    assert signer.verifier_key() == signer.existing_key() == keys[-1]
    for key in keys:
        assert verify(ledger, checkpoints=[*checkpoints, signer.last()], key=key).checkpoints == 3


@pytest.mark.parametrize("crash_at", range(4))
def test_a_rotation_survives_a_crash_at_any_step(ledger, signer, folder, monkeypatch, crash_at):
    first, move, steps = signer.verifier_key(), Keystore.move, iter(range(9))

    def crashing(step):
        def run_or_crash(*arguments, **options):
            if next(steps) == crash_at:
                raise SystemExit
            return step(*arguments, **options)

        return run_or_crash

    signed = signer.checkpoint()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Keystore, "move", crashing(move))
        patch.setattr(ledger, "append", crashing(ledger.append))
        signer.rotate(ACTOR)

    restarted = CheckpointSigner(ledger, folder)
    pad(ledger, 1)
    checkpoints = [signed, restarted.checkpoint()]
    assert (restarted.verifier_key() == first) == (crash_at < 2)
    restarted.rotate(ACTOR)
    assert verify(ledger, checkpoints=[*checkpoints, restarted.last()], key=first).checkpoints == 3


def test_a_stale_lost_or_damaged_folder_is_named(ledger, signer, folder, tmp_path):
    signer.checkpoint()
    backup = shutil.copytree(folder, tmp_path / "backup")
    signer.rotate(ACTOR)
    assert refusal(CheckpointSigner(ledger, backup).checkpoint) == "key_retired"
    (folder / "checkpoint").write_bytes(b"\xff")
    assert refusal(signer.checkpoint) == "damaged"
    (folder / "signing.key").write_text("")
    assert refusal(signer.verifier_key) == "damaged"
    (folder / "signing.key").unlink()
    assert refusal(signer.checkpoint) == "key_missing"
    (folder / "checkpoint").unlink()
    assert verify(ledger, checkpoints=[signer.checkpoint()], key=signer.existing_key()).events == 1


@pytest.mark.parametrize("leftover", ["another signer's", "the present one"])
def test_a_rotation_passes_over_a_leftover_key_that_cannot_succeed(
    ledger, signer, folder, leftover
):
    first = signer.verifier_key()
    keys = {
        "another signer's": SigningKey.new("other").to_text(),
        "the present one": (folder / "signing.key").read_text(),
    }
    (folder / "signing.key.next").write_text(keys[leftover])
    assert signer.rotate(ACTOR) != first
    assert verify(ledger, checkpoints=[signer.last()], key=first).events == 1
