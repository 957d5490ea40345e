"""An answer that was made elsewhere, with one value that the document does not hold."""

from pathlib import Path

from tests.released.steps import onrecord, register


def story():
    register("name: ticket\nfields:\n  venue: {type: text}\n  price: {type: money}\n")
    Path("ticket.txt").write_text("Larch Hall\nPrice 18.00\n")
    Path("prompt.txt").write_text("Give the venue and the price as JSON.")
    Path("answer.txt").write_text('```json\n{"venue": "Larch Hall", "price": 81}\n```')
    call = ("--model", "their-model", "--prompt", "prompt.txt", "--answer", "answer.txt")
    onrecord("record", "ticket.txt", "--extractor", "ticket", *call)
