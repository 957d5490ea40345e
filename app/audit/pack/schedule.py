"""Lists concluded values and adds up the amounts.

Parts are read as plain JSON here. What a later release adds to their models, or fills in by
default, must not change the tables of a pack that has been made.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal
from typing import Any, NamedTuple

from pydantic_core import from_json

from app.audit.verify.archive import MAX_UNPACKED_BYTES
from ledger.format.parts import Part, PartRef
from ledger.format.value import Value
from projections.folds.catalog import ExtractorVersion
from projections.folds.conclusion import Conclusion

AMOUNT = re.compile(r"-?[0-9]+(\.[0-9]+)?")
EXACT = Context(prec=MAX_PREC)

PartSource = Callable[[PartRef], Part]


class Total(Value):
    """The control total of one money field in one currency, over documents that are active."""

    extractor: str
    field: str
    currency: str
    """Empty where the document names none."""
    documents: int
    total: str
    needs_review: str
    """How much of the total is in conclusions that wait for review."""


class Entry(NamedTuple):
    field: str
    status: str
    value: str | bool | None
    currency: str | None
    decided_by: str | None


class Schedule:
    def __init__(
        self,
        extractors: Mapping[str, ExtractorVersion],
        load_findings: PartSource,
        load_definition: PartSource,
        by_amount: str | None,
    ) -> None:
        self._extractors, self._by_amount = extractors, by_amount
        self._load_findings, self._load_definition = load_findings, load_definition
        self._money_fields: dict[str, set[str]] = {}
        self._sums: dict[tuple[str, str, str], tuple[int, Decimal, Decimal]] = {}
        self.units: dict[str, list[tuple[str, Decimal]]] = defaultdict(list)
        """By currency, each document's amount in the field that the sample is drawn by."""

    def add(self, conclusion: Conclusion, *, is_counted: bool) -> list[Entry]:
        now = conclusion.current
        if now.findings is None:
            return []
        entries = list(_entries(_read(self._load_findings(now.findings.part))["fields"]))
        money = self._money_fields_of(now.extraction.extractor_version) if is_counted else ()
        for field, _, value, currency, _ in entries:
            if field in money and isinstance(value, str) and AMOUNT.fullmatch(value):
                key, amount = (conclusion.extractor, field, currency or ""), Decimal(value)
                count, total, doubtful = self._sums.get(key, (0, Decimal(), Decimal()))
                if now.status == "needs_review":
                    doubtful = EXACT.add(doubtful, amount)
                self._sums[key] = count + 1, EXACT.add(total, amount), doubtful
                if field == self._by_amount:
                    self.units[key[2]].append((now.extraction.request.document_id, amount))
        return entries

    def totals(self) -> Iterator[Total]:
        for (extractor, field, currency), (count, total, doubtful) in sorted(self._sums.items()):
            yield Total(
                extractor=extractor,
                field=field,
                currency=currency,
                documents=count,
                total=f"{total:f}",
                needs_review=f"{doubtful:f}",
            )

    def _money_fields_of(self, version: str) -> set[str]:
        if version not in self._money_fields:
            ref = self._extractors[version].registered.event.definition
            definition = _read(self._load_definition(ref))
            specs = [*definition["fields"], *definition.get("computed", ())]
            self._money_fields[version] = {x["name"] for x in specs if x["type"] == "money"}
        return self._money_fields[version]


def _entries(fields: Mapping[str, Any], prefix: str = "") -> Iterator[Entry]:
    for name, field in fields.items():
        if not isinstance(value := field["value"], list) or not value:
            by = "person" if field["source"] == "person" else field.get("decided_by")
            shown = None if isinstance(value, list) else value
            yield Entry(prefix + name, field["status"], shown, field["currency"], by)
            continue
        for index, item in enumerate(value):
            if isinstance(item.get("status"), str):  # In a row, that key could only hold a cell.
                yield from _entries({str(index): item}, f"{prefix}{name}.")
            else:
                yield from _entries(item, f"{prefix}{name}.{index}.")


def _read(part: Part) -> Any:
    return from_json(zlib.decompressobj().decompress(part.content, MAX_UNPACKED_BYTES))
