"""Prints the row figures of docs/accuracy.md: python -m ops.accuracy.rows DATA CACHE"""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from app.extraction.builtin import built_in
from app.extraction.evaluate.scoring import labelled_fields, score, score_document
from app.extraction.evidence.fields import list_field, rows_of
from app.extraction.heads.calls import EncodedDocument, encode, plan_call
from app.extraction.heads.fields import fields_of
from app.extraction.heads.fitting import ReviewedDocument, fit_heads
from app.extraction.heads.scoring import score_document as score_with_heads
from app.extraction.rows.fields import read_fields
from app.extraction.rows.read import RowReader
from app.extraction.spec.extractor import Extractor
from app.extraction.values.typed_text import TypedText
from app.reading.read import read
from app.reading.result import Reading
from ledger.format.fields import Field
from ops.accuracy.cache import CachingEngine, argument_parser, open_cached
from ops.accuracy.corpora import Corpus, load_corpus

ACCEPTED_FROM = 0.9
STATEMENT_ROWS = (1250, 5000)


class Labelled(NamedTuple):
    reading: Reading
    rows: list[dict[str, Any]]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--labelled", type=int, nargs="*", default=[60])
    given = parser.parse_args()

    print("| documents | read by | rows | F1 | precision | recall | accepted | wrong of those |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    cord, invoice = load_corpus(given.data, "cord"), built_in("invoice")
    receipts = list(_with_rows(cord.test))
    _report("cord", "rules", cord.extractor, receipts, _by_rules(cord.extractor, cord.locale))
    with open_cached(given) as engine:
        for count in given.labelled:
            by_head = _by_head(cord, count, engine)
            _report("cord", f"a head, {count} labelled", cord.extractor, receipts, by_head)
    lines = map(json.loads, (given.data / "line_items.jsonl").read_bytes().splitlines())
    _report("line_items", "rules", invoice, list(_with_rows(lines)), _by_rules(invoice, "de_DE"))
    files = list(_invoices(given.data / "invoices"))
    _report("invoices", "rules", invoice, files, _by_rules(invoice, None))
    for count in STATEMENT_ROWS:
        _time_statement(count)


def _with_rows(lines: Any) -> Iterator[Labelled]:
    for line in lines:
        if (rows := line["gold"].get("items")) is not None:
            yield Labelled(read(line["text"].encode()), rows)


def _invoices(folder: Path) -> Iterator[Labelled]:
    """Those whose labels list their lines. A line with no total is labelled with its price."""
    for path in sorted(folder.glob("*.pdf")):
        labels = json.loads(path.with_suffix(".json").read_bytes())
        named = [one for one in labels[0].get("lines", []) if "name" in one]
        if rows := [
            {"name": one["name"], "amount": one.get("price_subtotal", one.get("price_unit"))}
            for one in named
        ]:
            yield Labelled(read(path.read_bytes()), rows)


def _by_rules(
    extractor: Extractor, locale: str | None, name: str = "items"
) -> Callable[[Reading], Field]:
    def by_rules(reading: Reading) -> Field:
        reader = RowReader(extractor, reading, TypedText(reading.text, locale))
        return read_fields(reader, extractor.field(name))[0]

    return by_rules


def _by_head(corpus: Corpus, count: int, engine: CachingEngine) -> Callable[[Reading], Field]:
    extractor, locale = corpus.extractor, corpus.locale

    def encoded(reading: Reading) -> EncodedDocument:
        call = plan_call(extractor, reading.text, locale, engine, reading)
        return asyncio.run(encode(call, reading.text, engine))

    reviewed = [
        ReviewedDocument(
            str(number), encoded(one.reading), labelled_fields(extractor, one.reading, locale, gold)
        )
        for number, one in enumerate(_with_rows(corpus.training[:count]))
        for gold in [{"items": list[Any](one.rows)}]
    ]
    head = fit_heads(extractor, reviewed, cross_validate=False)["items"].head

    def by_head(reading: Reading) -> Field:
        fields = fields_of(extractor, reading, locale, score_with_heads([head], encoded(reading)))
        return fields.get("items") or _by_rules(extractor, locale)(reading)

    return by_head


def _report(
    corpus: str,
    reader: str,
    extractor: Extractor,
    documents: Sequence[Labelled],
    read_rows: Callable[[Reading], Field],
) -> None:
    """A row is right if its name and its amount are."""
    spec, every, accepted = extractor.field("items"), [], []
    for reading, labelled in documents:
        scored = ("name", "amount", "price")
        gold: Any = {"items": [{k: row[k] for k in scored if k in row} for row in labelled]}
        field = read_rows(reading)
        sure = list_field(spec, list(filter(_is_accepted, rows_of(spec, field))), field)
        every += score_document(extractor, ("", gold, {"items": field}))
        accepted += score_document(extractor, ("", gold, {"items": sure}))
    whole, share = score(every), sum(one.extracted for one in accepted)
    print(
        f"| `{corpus}` ({len(documents)}) | {reader} | {sum(one.labelled for one in every)} "
        f"| {whole.f1:.2f} | {whole.precision:.2f} | {whole.recall:.2f} "
        f"| {share / sum(one.extracted for one in every):.0%} "
        f"| {1 - score(accepted).precision if share else 0:.0%} |"
    )


def _is_accepted(row: Mapping[str, Field]) -> bool:
    return all((cell.confidence or 0) >= ACCEPTED_FROM for cell in row.values())


def _time_statement(count: int) -> None:
    lines, balance = ["Date\tDescription\tPaid out\tPaid in\tBalance"], 0
    for number in range(count):
        balance += (move := (number % 7 + 1) * (-1 if number % 3 else 3))
        cells = f"{-move}.00\t" if move < 0 else f"\t{move}.00"
        day = date(2020, 1, 1) + timedelta(number // 9)
        lines.append(f"{day}\tPayee {number}\t{cells}\t{balance}.00")
    reading, extractor = read("\n".join(lines).encode()), built_in("bank_statement")
    started = time.process_time()
    field = _by_rules(extractor, "en_GB", "transactions")(reading)
    found, seconds = rows_of(extractor.field("transactions"), field), time.process_time() - started
    print(f"\nA statement of {count} rows: {len(found)} read in {seconds:.1f} s of CPU time")


if __name__ == "__main__":
    main()
