"""Keeps hosts that share a database from each making a signing key of their own."""

from sqlalchemy import text

from ledger.database.connections import read_transaction, write_transaction
from ledger.signing.keystore import KEY
from ledger.signing.signer import CheckpointSigner
from onrecord.errors import Code, LedgerError
from onrecord.proofs.notes import SigningKey, read_checkpoint
from onrecord.proofs.trust import Keyring

_REGISTERED_NAME = text("SELECT name FROM signer")
_REGISTER = text("INSERT INTO signer VALUES (1, :name) ON CONFLICT DO NOTHING")


class SharedDatabaseSigner(CheckpointSigner):
    """The first host to sign registers its key's name in the database, and others are refused.

    This prevents mistakes, not forgery: whoever can write the table can change the name.
    """

    _is_registered = False

    def _checkpoint(self) -> str:
        signed = super()._checkpoint()
        # A restored ledger's key is registered only after signing has shown that it fits the log.
        if not self._is_registered:
            self._is_registered = self._register(read_checkpoint(signed)[1].origin)
        return signed

    def _keys(self) -> tuple[SigningKey, Keyring]:
        key, keyring = super()._keys()
        if self._registered_name() not in (None, key.name):
            raise self._key_elsewhere_error()
        return key, keyring

    def _first_key(self) -> SigningKey:
        if self.last() is None and self._registered_name():
            raise self._key_elsewhere_error()
        key = super()._first_key()
        if not self._register(key.name):
            (self._files.folder / KEY).unlink()  # Another new host was quicker.
            raise self._key_elsewhere_error()
        return key

    def _register(self, name: str) -> bool:
        if self._registered_name() is None:
            with write_transaction(self._ledger.database) as connection:
                connection.execute(_REGISTER, {"name": name})
        return self._registered_name() == name

    def _registered_name(self) -> str | None:
        with read_transaction(self._ledger.database) as connection:
            name: str | None = connection.scalar(_REGISTERED_NAME)
        return name

    def _key_elsewhere_error(self) -> LedgerError:
        return LedgerError(
            Code.KEY_ELSEWHERE,
            f"This ledger is signed by {self._registered_name()}, whose key is not in "
            f"{self._files.folder}. Use the ONRECORD_HOME that has it. If it is lost, the "
            "database's owner can run `DELETE FROM signer`, and the ledger goes on under "
            "a new signer.",
        )
