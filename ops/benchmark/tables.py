"""Measures table finding on invented PDFs: `python -m ops.benchmark.tables`.

pdfplumber is measured beside it if it is installed. Times are CPU time.
"""

import io
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from app.reading.formats.dispatch import read_any
from app.reading.tables.find import find_tables

Rows = list[tuple[str, ...]]

_HEADINGS = ("Code", "Description", "Qty", "Discount", "Amount")
_WORDS = ["oak", "plank", "Brass", "hinge", "with", "Steel", "screws", "planed", "for", "Garden"]
_WORDS += ["gate", "40mm", "large", "White"]
_RULES = ("none", "rows", "grid")
_NUM_DOCUMENTS = 30


def invent(seed: int, num_rows: int, rules: str, page_height: int = 842) -> tuple[bytes, Rows]:
    """An invoice with wrapped and blank cells, laid out by ReportLab, and its rows."""
    platypus, styles = import_module("reportlab.platypus"), import_module("reportlab.lib.styles")
    rng, file = random.Random(seed), io.BytesIO()
    rows: Rows = [
        (
            f"A{rng.randrange(1000)}",
            " ".join(["Item", *rng.choices(_WORDS, k=rng.choice((1, 2, 3, 8, 14)))]),
            str(rng.randint(1, 40)),
            rng.choice(("", "", "5%")),
            f"{rng.uniform(1, 3000):,.2f}",
        )
        for _ in range(num_rows)
    ]
    plain = styles.ParagraphStyle("plain")
    style: list[tuple[object, ...]] = [
        ("ALIGN", (2, rng.choice((0, 1))), (-1, -1), "RIGHT"),
        ("VALIGN", (0, 0), (-1, -1), rng.choice(("TOP", "MIDDLE", "BOTTOM"))),
    ]
    if rules != "none":
        style.append(("GRID" if rules == "grid" else "LINEBELOW", (0, 0), (-1, -1), 0.5, "black"))
    cells = [_HEADINGS, *((row[0], platypus.Paragraph(row[1], plain), *row[2:]) for row in rows)]
    widths = (45, rng.randint(140, 220), 45, 60, 70)
    table = platypus.LongTable(cells, widths, style=style, repeatRows=rng.choice((0, 1)))
    title = platypus.Paragraph("Larch Joinery<br/>4 Mill Lane<br/>Invoice 17 of 4 March", plain)
    document = platypus.SimpleDocTemplate(file, pagesize=(595, page_height))
    document.build([title, platypus.Spacer(1, 30), table])
    return file.getvalue(), rows


def own_rows(data: bytes) -> Iterator[tuple[str, ...]]:
    reading = read_any(data)
    for table in find_tables(reading):
        for row in table.rows:
            cells = {cell.column: cell.of(reading.text) for cell in row.cells}
            yield tuple(cells.get(column, "") for column in range(len(table.columns)))


def pdfplumber_rows(across: str, down: str, data: bytes) -> Iterator[tuple[str, ...]]:
    settings = {"vertical_strategy": across, "horizontal_strategy": down}
    for page in import_module("pdfplumber").open(io.BytesIO(data)).pages:
        for table in page.extract_tables(settings):
            yield from (tuple(" ".join((cell or "").split()) for cell in row) for row in table)


def main() -> None:
    readers: dict[str, Callable[[bytes], Iterator[tuple[str, ...]]]] = {"onrecord": own_rows}
    if find_spec("pdfplumber"):
        for pair in (("lines", "lines"), ("text", "lines"), ("text", "text")):
            readers[f"pdfplumber {'/'.join(pair)}"] = partial(pdfplumber_rows, *pair)
    for first, rules in enumerate(_RULES):
        seeds = range(first, _NUM_DOCUMENTS, len(_RULES))
        documents = [invent(seed, 3 + seed * 7 % 40, rules) for seed in seeds]
        for name, read in readers.items():
            right = sum((Counter(read(data)) & Counter(rows)).total() for data, rows in documents)
            print(f"rules {rules}, {name}: {right} of {sum(len(r) for _, r in documents)} rows")
    for num_rows, height in ((500, 842), (5000, 842), (200, 100_000), (2000, 100_000)):
        data, rows = invent(0, num_rows, "none", height)
        start = time.process_time()
        right = (Counter(own_rows(data)) & Counter(rows)).total()
        seconds = time.process_time() - start
        print(f"{right} of {num_rows} rows, on pages {height} points high: {seconds:.1f} s")


if __name__ == "__main__":
    main()
