"""The time and memory that it takes to unpack and store a mailbox."""

import random
import re
import tempfile
import time
import tracemalloc
from email.message import EmailMessage
from pathlib import Path

from app.records.append import SYSTEM
from app.records.documents.submission import make_label
from app.records.intake.options import kind_options
from app.records.intake.receive import receive
from app.settings import Settings
from app.wiring import open_service


def measure_mailboxes() -> list[str]:
    rows = [
        "| messages | file, MB | CPU seconds | peak memory beside the file, MB |",
        "|---" * 4 + "|",
    ]
    _store(_mailbox(5))  # Loads the libraries.
    for count in (100, 1000, 2000):
        box = _mailbox(count)
        seconds = min(_store(box)[0] for _ in range(3))
        tracemalloc.start()
        _, peak = _store(box)
        tracemalloc.stop()
        rows.append(f"| {count:,} | {len(box) / 1e6:.1f} | {seconds:.2f} | {peak / 1e6:.1f} |")
    return rows


def _store(box: bytes) -> tuple[float, int]:
    with (
        tempfile.TemporaryDirectory() as home,
        open_service(Settings(home=Path(home), database_url=None)) as service,
    ):
        options = kind_options(service.ledger, ["invoice"], None)
        # `email` compiles a pattern for each message, and a repeat would find them cached.
        re.purge()
        tracemalloc.clear_traces()
        started = time.process_time()
        receive(service.ledger, box, make_label(box, "box", None, None), options, actor=SYSTEM)
        return time.process_time() - started, tracemalloc.get_traced_memory()[1]


def _mailbox(count: int) -> bytes:
    messages = []
    for number in range(count):
        message, draw = EmailMessage(), random.Random(number).randrange
        message["Subject"] = f"Invoice {number}"
        message.set_content("Attached.")
        items = "".join(f"Part {draw(10**6)}\t{draw(999)}.00\n" for _ in range(100))
        message.add_attachment(f"Invoice {number}\n{items}", filename="invoice.txt")
        messages.append(b"From - Tue Mar 14 09:00:00 2023\n%b\n" % message.as_bytes())
    return b"".join(messages)
