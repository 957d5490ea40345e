"""Keeps homes that share a ledger, or have lost their keys, from each starting a signer."""

from pathlib import Path

from sqlalchemy import text

from ledger.database.connections import read_transaction, write_transaction
from ledger.format.events import SIGNERS, SignerStarted
from ledger.format.parts import Part
from ledger.signing.keystore import KEY
from ledger.signing.signer import CheckpointSigner
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError
from onrecord.proofs.notes import SigningKey, VerifierKey, read_checkpoint
from onrecord.proofs.trust import Keyring

# What a migration registers for an SQLite ledger that was signed before signers were registered.
UNRECORDED = "an unrecorded signer"

_FIRST_NAME = text("SELECT name FROM signer")
_REGISTER = text("INSERT INTO signer VALUES (1, :name) ON CONFLICT DO NOTHING")
_RECORD = text("UPDATE signer SET name = :name WHERE name = :unrecorded")


class RegisteredSigner(CheckpointSigner):
    """The first home to sign registers its key's name in the database, and others are refused.

    This prevents mistakes, not forgery: whoever can write the table can change the name.
    """

    def __init__(self, ledger: Ledger, folder: Path, *, may_make_key: bool = True) -> None:
        super().__init__(ledger, folder)
        self._may_make_key = may_make_key
        self._is_registered = False

    def registered_name(self) -> str | None:
        """The first signer's name, followed through each `SignerStarted` that replaced it."""
        with read_transaction(self._ledger.database) as connection:
            name: str | None = connection.scalar(_FIRST_NAME)
        for envelope in self._ledger.about(SIGNERS) if name else ():
            if isinstance(event := envelope.event, SignerStarted) and event.replaces == name:
                name = VerifierKey.from_text(event.key).name
        return name

    def describe_absence(self) -> str | None:
        """Says so if the ledger has a signer, and this folder does not hold its key."""
        name, key = self.registered_name(), self._files.read_key(KEY)
        if name is None or (key and name in (key.name, UNRECORDED)):
            return None
        return f"This ledger is signed by {name}, whose key is not in this home."

    def start(self, reason: Part, actor: str) -> str:
        """Makes this folder's key, or a new one, the ledger's signer. Returns its verifier key."""
        seen = max((e.position for e in self._ledger.about(SIGNERS)), default=-1)
        replaces = self.registered_name()
        if replaces and not self.describe_absence():
            raise RefusalError(
                Code.CONFLICT,
                "This home already holds the ledger's signer. To change its key, run "
                f"`onrecord signing-key rotate`. To give it up, move {self._files.folder} away.",
            )
        # Signing first shows that a key which is already here fits this ledger.
        own = CheckpointSigner(self._ledger, self._files.folder)
        own.checkpoint()
        event = SignerStarted(key=own.verifier_key(), replaces=replaces, reason=reason.ref)
        self._ledger.append([event], actor=actor, parts=[reason], unchanged={SIGNERS: seen})
        self.checkpoint()
        return event.key

    def _checkpoint(self) -> str:
        signed = super()._checkpoint()
        # A restored ledger's key is registered only after signing has shown that it fits the log.
        if not self._is_registered:
            self._is_registered = self._register(read_checkpoint(signed)[1].origin)
        return signed

    def _keys(self) -> tuple[SigningKey, Keyring]:
        key, keyring = super()._keys()
        if self.registered_name() not in (None, UNRECORDED, key.name):
            raise self._key_elsewhere_error()
        return key, keyring

    def _first_key(self) -> SigningKey:
        if not self._may_make_key or (self.last() is None and self.registered_name()):
            raise self._key_elsewhere_error()
        key = super()._first_key()
        if not self._register(key.name):
            (self._files.folder / KEY).unlink()  # Another new host was quicker.
            raise self._key_elsewhere_error()
        return key

    def _register(self, name: str) -> bool:
        if (registered := self.registered_name()) in (None, UNRECORDED):
            with write_transaction(self._ledger.database) as connection:
                statement = _RECORD if registered else _REGISTER
                connection.execute(statement, {"name": name, "unrecorded": UNRECORDED})
        return self.registered_name() == name

    def _key_elsewhere_error(self) -> LedgerError:
        return LedgerError(
            Code.KEY_ELSEWHERE,
            f"{self.describe_absence() or 'This home has no signing key.'} Use the ONRECORD_HOME "
            "that has it in `keys`. If it is lost, `onrecord signing-key start` goes on under a "
            "new signer, whom auditors must pin afresh.",
        )
