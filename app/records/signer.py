"""One signer for a database that many hosts share."""

from sqlalchemy import text

from ledger.database.connections import read_transaction, write_transaction
from ledger.signing.keystore import KEY
from ledger.signing.signer import CheckpointSigner
from onrecord.errors import Code, LedgerError
from onrecord.proofs.notes import SigningKey, read_checkpoint
from onrecord.proofs.trust import Keyring

_SIGNER = text("SELECT name FROM signer")
_TAKE_OFFICE = text("INSERT INTO signer VALUES (1, :name) ON CONFLICT DO NOTHING")


class SharedDatabaseSigner(CheckpointSigner):
    """The first to sign leaves its key's name in the database. No other host then makes a key.

    This stops a mistake, not a forger: whoever can write the table can change the name.
    """

    _in_office = False

    def _checkpoint(self) -> str:
        signed = super()._checkpoint()
        # A key that came with a restored ledger takes office once it has agreed with the events.
        if not self._in_office:
            self._in_office = self._take_office(read_checkpoint(signed)[1].origin)
        return signed

    def _keys(self) -> tuple[SigningKey, Keyring]:
        key, keyring = super()._keys()
        if self._signer() not in (None, key.name):
            raise self._elsewhere()
        return key, keyring

    def _first_key(self) -> SigningKey:
        if self.last() is None and self._signer():
            raise self._elsewhere()
        key = super()._first_key()
        if not self._take_office(key.name):
            (self._files.folder / KEY).unlink()  # Another new host was quicker.
            raise self._elsewhere()
        return key

    def _take_office(self, name: str) -> bool:
        if self._signer() is None:
            with write_transaction(self._ledger.database) as connection:
                connection.execute(_TAKE_OFFICE, {"name": name})
        return self._signer() == name

    def _signer(self) -> str | None:
        with read_transaction(self._ledger.database) as connection:
            name: str | None = connection.scalar(_SIGNER)
        return name

    def _elsewhere(self) -> LedgerError:
        return LedgerError(
            Code.KEY_ELSEWHERE,
            f"This ledger is signed by {self._signer()}, whose key is not in {self._files.folder}. "
            "Use the ONRECORD_HOME that has it. If it is lost, the database's owner can run "
            "`DELETE FROM signer`, and the ledger goes on under a new signer.",
        )
