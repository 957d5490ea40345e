"""Makes a golden ledger: invented documents, and every kind of event that older ones lack.

`python -m tests.released.golden NAME [STORY...]` writes the folder NAME beside this file, from
all of `stories/` or from those named. A release that stores anything new adds a folder. One that
has been released is never changed.
"""

import json
import os
import pkgutil
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.e2e.conftest import SMALL_MODEL
from tests.released import stories
from tests.released.steps import extract, onrecord, register

RELEASED = {"v1", "v2"}
# The rest of an explanation is wording, or an estimate, which a later version may improve.
FACTS = (
    "position",
    "conclusions",
    "history",
    "decisions",
    "events",
    "extractions",
    "intake",
    "proof",
)

BILL = """\
name: bill
locale: en_GB
precedents: 1
fields:
  shop: {type: text, extent: lines, max_length: 40}
  date: {type: date}
  total: {type: money}
checks:
  - total > 0
"""
CAFE = "Quince Café\n14 Mar 2023\nScone 3.50\nTea 5.50\nTotal £9.00\n"
CAFE_AGAIN = "Quince Café\n2 May 2023\nSoup 6.20\nTotal £6.20\n"


def opening():
    """Gives the document to bundle, which has a precedent."""
    register(BILL)
    cafe = extract("cafe.txt", CAFE, "--reference", "A-1")
    onrecord("correct", cafe, "total=9.50", "--reason", "With the tip.")
    again = extract("again.txt", CAFE_AGAIN)
    onrecord("reextract", again)
    return again


def facts():
    """What the ledger says of each document."""
    ids = [line["document_id"] for line in onrecord("list", "--state", "any")]
    explanations = (onrecord("explain", id_)[0] for id_ in ids)
    return {id_: {key: e[key] for key in FACTS} for id_, e in zip(ids, explanations, strict=True)}


def make(folder, names):
    """Works in a scratch folder, so that a story that fails leaves `folder` as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("ONRECORD_DATABASE_URL", None)
        os.environ.update(ONRECORD_HOME=scratch, ONRECORD_MODEL=SMALL_MODEL, LOGNAME="clerk")
        (made := Path(scratch, "made")).mkdir()
        onrecord("bundle", opening(), "--with-precedents", "-o", made / "bundle.zip")
        for name in names:
            import_module(f"{stories.__name__}.{name}").story()
        terms = "--since=2000-01-01", "--sample=2", "--seed=golden", "--by-amount=total"
        onrecord("pack", *terms, "-o", made / "pack.zip")
        [signed] = onrecord("checkpoint")
        (made / "checkpoint.txt").write_text(signed["checkpoint"])
        (made / "key.txt").write_text(f"{signed['key']}\n")
        (made / "facts.json").write_text(json.dumps(facts(), separators=(",", ":")) + "\n")
        onrecord("backup", "-o", made / "backup.tar")
        shutil.copytree(made, folder, dirs_exist_ok=True)


if __name__ == "__main__":
    name, *chosen = sys.argv[1:]
    if name in RELEASED:
        sys.exit(f"{name} has been released, and never changes.")
    every = sorted(module.name for module in pkgutil.iter_modules(stories.__path__))
    make(Path(__file__).parent / name, chosen or every)
