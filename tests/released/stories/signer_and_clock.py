"""A clock that ran a year fast, and a signer that is lost and then found again."""

import os
from datetime import timedelta
from pathlib import Path
from unittest import mock

from tests.ledger.clocks import clocks_off_by
from tests.released.steps import onrecord


def story():
    # On a clock that both the host and the database got wrong.
    with clocks_off_by(timedelta(days=365)):
        onrecord("keys", "create", "--role", "writer", "--name", "From next year")
    onrecord("keys", "create", "--role", "writer", "--name", "From today")
    onrecord("reset-clock", "--reason", "The host's clock was a year fast.")

    ledger = f"sqlite:///{os.environ['ONRECORD_HOME']}/ledger.db"
    spare = {"ONRECORD_HOME": str(Path("spare").absolute()), "ONRECORD_DATABASE_URL": ledger}
    with mock.patch.dict(os.environ, spare):
        onrecord("signing-key", "start", "--reason", "The key is mislaid.")
    onrecord("signing-key", "start", "--reason", "It has turned up.")
