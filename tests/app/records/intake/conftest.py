import asyncio

import pytest

from app.records.documents.submission import make_label
from app.records.intake.options import kind_options
from app.records.intake.receive import receive
from app.state.intake import found_in
from app.state.record import load_document
from tests.app.api.conftest import Client
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.harness import ForcedAnswerEngine

DEMAND = """\
name: demand
description: An invoice.
review_below: 0
key: [seller, number]
fields:
  seller: {type: text}
  number: {type: identifier, description: the invoice number}
"""
LEASE = "name: lease\nfields:\n  tenant: {type: text, description: who rents the premises}\n"


class Inbox:
    """Drives intake on a harness, with the model's answers forced."""

    def __init__(self, harness):
        self.harness, self.ledger = harness, harness.ledger
        harness.register(DEMAND)
        harness.register(LEASE)

    def receive(self, file, **more):
        """Gives the id of the file, then those of the documents in it."""
        file = file.encode() if isinstance(file, str) else file
        options = kind_options(self.ledger, ["demand", "lease"], None)
        label = make_label(file, "in.bin", "march", None)
        id_ = receive(self.ledger, file, label, options, actor=self.harness.actor, **more)
        return id_, *self.found(id_)

    def found(self, id_):
        return [each.id for each in found_in(self.ledger, self.load(id_))]

    def load(self, id_):
        return load_document(self.ledger, id_)

    def classify(self, id_, name="invoice"):
        service = self.harness.service
        engine = ForcedAnswerEngine(service.engine, f'{{"kind": "{name}"}}')
        return asyncio.run(service.classifier.classify(engine, id_))

    def states(self, *ids):
        return [self.load(id_).state for id_ in ids]


@pytest.fixture
def inbox(harness):
    return Inbox(harness)


@pytest.fixture
def served(inbox):
    with Client(inbox.harness, with_engine=True) as client:
        yield client
