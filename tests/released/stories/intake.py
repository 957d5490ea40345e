from pathlib import Path

from tests.app.intake.files import archive, invoice, pdf
from tests.released.steps import onrecord, register

DEMAND = """\
name: demand
description: An invoice.
key: [number]
fields:
  number: {type: identifier, description: the invoice number}
"""


def story():
    register(DEMAND)
    joined = pdf(invoice("A-101"), invoice("A-102"))
    Path("batch.zip").write_bytes(archive({"joined.pdf": joined, ".DS_Store": "x"}))
    _, second = onrecord("extract", "batch.zip", "--extractor", "auto:demand")
    onrecord("classify", second["document_id"], "--none", "--reason", "A draft.")
