"""Makes a golden ledger: invented documents, and every kind of event.

`python -m tests.released.golden NAME` writes the folder NAME beside this file. A release that
stores anything new adds one. A folder that has been released is never changed.
"""

import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from app.cli.main import run
from app.cli.options import open_for_writing
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.worker.recovery import interrupt
from tests.app.reading.samples import column, pdf
from tests.e2e.conftest import SMALL_MODEL
from tests.inference.servers import Scripted, completion

# The rest of an explanation is wording, or an estimate, which a later version may improve.
FACTS = ("position", "conclusions", "history", "decisions", "events", "extractions", "proof")

BILL = """\
name: bill
locale: en_GB
precedents: 1
fields:
  shop: {type: text, extent: lines, max_length: 40}
  date: {type: date}
  total: {type: money}
  prices: {type: list, of: money, max_items: 2, required: false}
checks:
  - total > 0
"""
CAFE = "Quince Café\n14 Mar 2023\nScone 3.50\nTea 5.50\nTotal £9.00\n"
CAFE_AGAIN = "Quince Café\n2 May 2023\nSoup 6.20\nTotal £6.20\n"
KIOSK = "Weir Lane Kiosk\n9 Jun 2023\nMap 4.00\nTotal 4.00\n"
MILL = ("Larkspur Mill Ltd", "30 Sep 2023", "Flour 12.40", "Total 12.40")


def onrecord(*arguments, status=0, **settings):
    """Runs a command in this process, and gives its lines of JSON."""
    variables = {f"ONRECORD_{name.upper()}": str(value) for name, value in settings.items()}
    with mock.patch.dict(os.environ, variables), redirect_stdout(io.StringIO()) as printed:
        ended = run([*map(str, arguments), "--json"])
    assert ended == status, printed.getvalue()
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def extract(name, content, *options, **settings):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    [done] = onrecord("extract", name, "--extractor", "bill", *options, **settings)
    return done["document_id"]


def live():
    """Gives the document to bundle."""
    Path("bill.yaml").write_text(BILL)
    onrecord("extractors", "register", "bill.yaml")
    [key] = onrecord("keys", "create", "--role", "auditor", "--name", "Outside audit")
    onrecord("keys", "revoke", key["key_id"])

    cafe = extract("cafe.txt", CAFE, "--reference", "A-1", "--metadata", '{"till": 2}')
    onrecord("decide", cafe, "Paid it.")
    onrecord("correct", cafe, "total=9.50", "--reason", "With the tip.")
    onrecord("signing-key", "rotate")

    again = extract("again.txt", CAFE_AGAIN)
    onrecord("reparse", again)
    Path("bill.yaml").write_text(f"{BILL}instructions: Read the bill.\n")
    [tried] = onrecord("reextract", again, "--extractor", "bill.yaml", "--candidate")
    onrecord("promote", tried["extraction_id"], "--reason", "The newer wording.")
    onrecord("hold", again, "--reason", "In dispute.")
    onrecord("release", again, "--reason", "Settled.")

    mill = extract("mill.pdf", pdf(column(72, 72, *MILL)))
    onrecord("withdraw", mill, "--reason", "Sent by mistake.")
    onrecord("reinstate", mill, "--reason", "It was not.")
    onrecord("correct", mill, "total=12.40", "date=2023-09-30", "--reason", "As printed.")
    onrecord("approve", mill, "--reason", "Checked against the paper.")
    onrecord("erase", extract("kiosk.txt", KIOSK), "--reason", "On request.", "--yes")

    answer = {"shop": "Weir Lane Kiosk", "date": "9 Jun 2023", "total": "Total 4.00", "prices": []}
    with Scripted(usual=lambda _: completion(json.dumps(answer))) as server:
        remote = {"engine": "openai", "engine_url": server.url, "model": "m"}
        extract("remote.txt", KIOSK, **remote)
        server.usual = lambda asked: (400, {}, {}) if "3.00" in str(asked) else completion("Hi")
        extract("refused.txt", "Total 3.00", status=1, **remote)
    onrecord("models", "retire", "m-2026", "--reason", "No longer offered.")

    with open_for_writing() as (service, actor):
        failed, _pending = (
            ingest(
                service.ledger,
                read_submission(text.encode()),
                ExtractionOptions("bill"),
                actor=actor,
            )
            for text in ("Total 1.00", "Total 2.00")
        )
        for _ in range(3):
            interrupt(service.ledger, failed, lambda _: [failed], max_attempts=3)
    onrecord("extractors", "retire", "bill@2", "--reason", "No better.")
    return again


def facts():
    """What the ledger says of each document."""
    ids = [line["document_id"] for line in onrecord("list", "--state", "any")]
    explanations = (onrecord("explain", id_)[0] for id_ in ids)
    return {id_: {key: e[key] for key in FACTS} for id_, e in zip(ids, explanations, strict=True)}


def make(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("ONRECORD_DATABASE_URL", None)
        os.environ.update(ONRECORD_HOME=scratch, ONRECORD_MODEL=SMALL_MODEL, LOGNAME="clerk")
        onrecord("bundle", live(), "--with-precedents", "-o", folder / "bundle.zip")
        [signed] = onrecord("checkpoint")
        (folder / "checkpoint.txt").write_text(signed["checkpoint"])
        (folder / "key.txt").write_text(f"{signed['key']}\n")
        (folder / "facts.json").write_text(json.dumps(facts(), separators=(",", ":")) + "\n")
        onrecord("backup", "-o", folder / "backup.tar")


if __name__ == "__main__":
    make(Path(__file__).with_name(sys.argv[1]))
