"""An empty file is refused."""

from pathlib import Path

from tests.released.steps import onrecord


def story():
    Path("empty.txt").write_text("")
    onrecord("extract", "empty.txt", "--extractor", "bill", status=1)
