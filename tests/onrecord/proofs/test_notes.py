import subprocess
import sys

import pytest

from ledger.signing.signer import rotation_event
from onrecord.errors import LedgerError
from onrecord.proofs import merkle
from onrecord.proofs.notes import (
    Checkpoint,
    Note,
    NoteError,
    Receipt,
    SignatureError,
    SigningKey,
    VerifierKey,
    read_checkpoint,
)
from onrecord.proofs.trust import trusted_keys

FIRST, SECOND, THIRD, STRANGER = (SigningKey("log", bytes([seed]) * 32) for seed in range(4))
ROTATIONS = [rotation_event(FIRST, SECOND, 10), rotation_event(SECOND, THIRD, 20)]


def signed(key, size=3):
    return Note.signed(Checkpoint("log", size, bytes(32)).to_text(), key).to_text()


def vkey(key):
    return key.verifier.to_text()


def test_published_notes(test_data):
    folder = test_data / "vectors/signed-note"
    text = (folder / "c2sp/example.note").read_bytes().decode()
    VerifierKey.from_text((folder / "c2sp/example.vkey").read_text()).verify(Note.from_text(text))
    assert Note.from_text(text).to_text() == text

    keyring = trusted_keys((folder / "tessera-log/log.vkey").read_text(), [])
    entries, leaves = (folder / "tessera-log/entries.bin").read_bytes(), []
    for size in range(16):
        text = (folder / f"tessera-log/checkpoint.{size}").read_bytes().decode()
        checkpoint = keyring.checkpoint(text)
        assert (checkpoint.size, checkpoint.root) == (size, merkle.root(leaves))
        assert text.startswith(checkpoint.to_text())
        end = 2 + int.from_bytes(entries[:2])
        leaves.append(merkle.leaf_hash(entries[2:end]))
        entries = entries[end:]


def test_formats_read_back_what_they_write():
    note = Note.signed("One\n\n— two three\n\n", FIRST, SECOND)
    assert Note.from_text(note.to_text()) == note
    assert SigningKey.from_text(FIRST.to_text()) == FIRST
    assert VerifierKey.from_text(vkey(FIRST) + "\r\n") == FIRST.verifier
    for proof in [(), (bytes(32), b"\xff" * 32)]:
        receipt = Receipt(2, proof, Note.from_text(signed(FIRST)))
        assert receipt.to_text().startswith("c2sp.org/tlog-proof@v1\nindex 2\n")
        assert Receipt.from_text(receipt.to_text()) == receipt
        assert Receipt.from_text(receipt.to_text().replace("index", "extra AA==\nindex")) == receipt


def test_no_character_of_a_signed_checkpoint_can_change():
    keyring, text = trusted_keys(vkey(FIRST), []), signed(FIRST)
    for index, character in enumerate(text):
        with pytest.raises(LedgerError):
            keyring.checkpoint(text[:index] + chr(ord(character) ^ 1) + text[index + 1 :])


def test_a_checkpoint_survives_mail_and_editors():
    text = signed(FIRST)
    for saved in [text.rstrip(), text + "\n", "\ufeff" + text.replace("\n", "\r\n")]:
        assert read_checkpoint(saved)[0].to_text() == text


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Note, ""),
        (Note, "unsigned\n"),
        (Note, "unsigned\n\n"),
        (Note, signed(FIRST).replace("—", "-")),
        (Note, signed(FIRST).replace("log\n", "log\t\n")),
        (Note, signed(FIRST) + "— log AAAAAAAA\n" * 100),
        (Checkpoint, "log\n3\nAAAA\n"),
        (Checkpoint, Checkpoint("log", 3, bytes(32)).to_text().replace("3", "03")),
        (Checkpoint, Checkpoint("log", -3, bytes(32)).to_text()),
        (VerifierKey, "log"),
        (VerifierKey, vkey(FIRST).replace("log", "lag")),
        (VerifierKey, vkey(FIRST)[:-4]),
        (VerifierKey, FIRST.to_text()),
        (Receipt, signed(FIRST)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_malformed_text_is_refused(kind, text):
    with pytest.raises(NoteError):
        kind.from_text(text)


@pytest.mark.parametrize("pinned", [FIRST, SECOND, THIRD], ids=["first", "second", "third"])
def test_any_pinned_key_leads_to_the_others_each_within_its_term(pinned):
    keyring = trusted_keys(vkey(pinned), ROTATIONS)
    for key, size in [(FIRST, 10), (SECOND, 20), (THIRD, 99)]:
        assert keyring.checkpoint(signed(key, size)).size == size
    for key, size in [(FIRST, 11), (SECOND, 21)]:
        with pytest.raises(SignatureError, match="retired"):
            keyring.checkpoint(signed(key, size))
    with pytest.raises(SignatureError, match="not signed"):
        keyring.checkpoint(signed(STRANGER))


def test_a_broken_line_of_handovers_gives_no_trust():
    def signed_by(event, *keys):
        note = Note.signed(Note.from_text(event.handover).text, *keys)
        return event.model_copy(update={"handover": note.to_text()})

    for rotations in [
        ROTATIONS[1:],
        ROTATIONS[::-1],
        [*ROTATIONS, rotation_event(FIRST, STRANGER, 30)],
        [*ROTATIONS, rotation_event(THIRD, FIRST, 30)],
        [signed_by(rotation_event(FIRST, STRANGER, 5), STRANGER)],
        [signed_by(rotation_event(STRANGER, FIRST, 5), STRANGER)],
        [ROTATIONS[0].model_copy(update={"new_key": vkey(STRANGER)})],
    ]:
        with pytest.raises(LedgerError):
            trusted_keys(vkey(FIRST), rotations)


def test_another_signers_handovers_are_ignored():
    theirs = rotation_event(SigningKey.new("other"), SigningKey.new("other"), 5)
    assert trusted_keys(vkey(FIRST), [theirs, *ROTATIONS]) == trusted_keys(vkey(FIRST), ROTATIONS)


def test_an_offline_verifier_imports_no_database_library():
    imports = "import sys, onrecord.proofs.trust, ledger.format.envelope"
    program = f"{imports}; assert 'sqlalchemy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
