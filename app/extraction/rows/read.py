"""Reads a list of rows: from the tables if one fits its columns, and otherwise from the lines."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from app.extraction.rows.candidates import RowCandidate, RowList, effect
from app.extraction.rows.items import SUM_POINTS, item_lists
from app.extraction.rows.lines.tagging import can_tag, tag_lines
from app.extraction.rows.subjects import subject_rule, wanted_kind
from app.extraction.rows.tables.columns import Advice, ColumnMap, Place, map_columns, points_of
from app.extraction.rows.tables.grid import read_table
from app.extraction.rows.tables.profiles import profile_columns
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import plain_words
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan, line_around
from app.extraction.values.typed_text import TypedText
from app.reading.layout.table import Table
from app.reading.result import Reading
from app.reading.tables.find import find_tables
from ledger.format.fields import RuleEffect

LEADING_READINGS = 4
# Beyond this many rows, a table is read in one way only.
MAX_ROWS_REREAD = 500
SAMPLE_ROWS = 3
_EVIDENCE = ("heading", "product", "balance", "reviews")
# Words that go on after an amount, or a sentence's end.
_PROSE = re.compile(r"[^\d\n]{0,12}?(?:[^\W\d]{2,} [^\W\d]{2,}|[,;] |\.(?:\s|\Z))")


def is_row_list(spec: FieldSpec) -> bool:
    """Whether rules and heads can read it: all its columns are quoted, and all its rows wanted."""
    is_whole = spec.type == "list" and bool(spec.fields) and spec.is_windowed_list
    return is_whole and not any(column.inferred for column in spec.fields)


class RowReader:
    """Reads the row lists of one document."""

    def __init__(self, extractor: Extractor, reading: Reading, document: TypedText) -> None:
        self.reading, self.values = reading, ValueIndex(document)
        amounts = (spec for spec in extractor.fields if spec.type == "money")
        self._siblings = [words for spec in amounts if (words := plain_words(spec.name))]
        self._num_lists = sum(map(is_row_list, extractor.fields))
        self._read: dict[str, list[RowList]] = {}

    def readings(self, spec: FieldSpec, advice: Advice | None = None) -> list[RowList]:
        """The leading readings, the best first. None of them is empty."""
        if advice:
            return self._leading(spec, advice)
        if spec.name not in self._read:
            self._read[spec.name] = self._leading(spec, Advice())
        return self._read[spec.name]

    def needs_generation(self, spec: FieldSpec) -> bool:
        """True if the rows, should there be any, stand in sentences or in no form known here."""
        if not is_row_list(spec):
            return True
        best = next(iter(self.readings(spec)), None)
        if best and (best.adds_up or best.rows[0].grid or best.rows[0].is_itemised):
            return False
        text = self.values.text
        amounts = [
            one for one in self.values.within("money", self.values.document.whole) if not one.weak
        ]
        in_prose = sum(bool(_PROSE.match(text, one.span.end)) for one in amounts)
        return not can_tag(spec) or 2 * in_prose > len(amounts) > 1

    def needs_model(self, spec: FieldSpec) -> bool:
        """Whether the model must write the rows, or help to tell a table's columns apart."""
        if self.needs_generation(spec):
            return True
        rows = (row for best in self.readings(spec)[:1] for row in best.rows)
        return any(cell.is_guess for row in rows for cell in row.cells.values())

    def sample(self, spec: FieldSpec, characters: int) -> TextSpan:
        """The first rows with their headings, or the text's opening if there are no rows."""
        text, span = self.values.text, TextSpan(0, 0)
        for best in self.readings(spec)[:1]:
            first, last = best.rows[0].span, best.rows[:SAMPLE_ROWS][-1].span
            above = (one.extent[0] for one in self._tables if one.extent[0] <= first.start)
            start = max(above, default=first.start) if best.rows[0].grid else first.start
            span = TextSpan(start, last.end)
        start, end = line_around(text, span)
        return TextSpan(start, min(max(end, start + 1), start + characters, len(text)))

    def candidates(self, spec: FieldSpec) -> Sequence[RowCandidate]:
        """What the best reading was chosen from."""
        if best := next(iter(self.readings(spec)), None):
            return best.candidates
        return tag_lines(spec, self.values) if can_tag(spec) else ()

    @cached_property
    def _tables(self) -> tuple[Table, ...]:
        return find_tables(self.reading)

    def _leading(self, spec: FieldSpec, advice: Advice) -> list[RowList]:
        found = list(self._from_tables(spec, advice))
        best = max(found, key=lambda one: one.points, default=None)
        if can_tag(spec) and not (best and (best.adds_up or len(best.rows) > MAX_ROWS_REREAD)):
            rule = effect("lines", 0, "the rows are lines that end in an amount")
            found += filter(_has_amounts, self._lists(spec, tag_lines(spec, self.values), rule))
        distinct: dict[object, RowList] = {}
        for one in sorted(found, key=lambda one: -one.points):
            cells = (sorted(row.cells.items()) for row in one.rows)
            key = tuple((name, cell.found.span) for row in cells for name, cell in row)
            if distinct.setdefault(key, one) is one and len(distinct) == LEADING_READINGS:
                break
        return list(distinct.values())

    def _from_tables(self, spec: FieldSpec, advice: Advice) -> Iterator[RowList]:
        alike: dict[frozenset[str], list[tuple[list[RowCandidate], RuleEffect]]] = {}
        headed: list[tuple[list[RowCandidate], RuleEffect]] = []
        for table in self._tables:
            profiles = profile_columns(table, self.values)
            mappings = map_columns(spec, profiles, self.values, advice)
            for mapping in mappings[: 1 if len(table.rows) > MAX_ROWS_REREAD else None]:
                if not _fits(spec, mapping, len(profiles)):
                    break
                rows = read_table(spec, table, profiles, mapping, self.values)
                behind = points_of(mappings[0]) - points_of(mapping)
                named = [place.column.heading for place in mapping.values() if _is_sure(place)]
                lacking = sum(c.required and c.name not in mapping for c in spec.fields)
                points = 1 + 3 * (len(named) / len(spec.fields) - lacking) - behind
                rule = effect("table", points, "the rows are those of a table that has its columns")
                yield from self._lists(spec, rows, rule)
                if mapping is mappings[0] and 2 * len(named) > len(mapping):
                    alike.setdefault(frozenset(mapping), []).append((rows, rule))
                    headed.append((rows, rule))
        for parts in alike.values():
            if len(parts) > 1:
                points = min(rule.points for _, rule in parts)
                rule = effect("table", points, f"{len(parts)} tables have the same columns")
                yield from self._lists(spec, [row for rows, _ in parts for row in rows], rule)
        if len(alike) > 1:
            yield from self._joined(spec, headed)

    def _joined(
        self, spec: FieldSpec, tables: Sequence[tuple[list[RowCandidate], RuleEffect]]
    ) -> Iterator[RowList]:
        """Tables with different columns, such as fees and expenses, are one list if they add up."""
        parts = [list(self._lists(spec, rows, rule)) for rows, rule in tables]
        best = [max(part, key=lambda one: one.points) for part in parts if part]
        best = [
            one for one in best if one.total > 0 and all(r.rule != "subject" for r in one.rules)
        ]
        if len(best) > 1:
            rows = tuple(row for one in best for row in one.rows)
            joined = RowList(rows, (), tuple(row for one in best for row in one.candidates))
            if self.values.states(joined.total, joined.extent):
                ahead = max(one.points for one in best) + 1 - SUM_POINTS
                detail = f"the amounts add up to {joined.total}, which the document states"
                tabled = effect("table", ahead, f"{len(best)} tables have its columns")
                yield joined._replace(rules=(tabled, effect("sum", SUM_POINTS, detail)))

    def _lists(
        self, spec: FieldSpec, rows: Sequence[RowCandidate], rule: RuleEffect
    ) -> Iterator[RowList]:
        candidates = tuple(rows)
        for one in item_lists(spec, self._siblings, rows, self.values):
            subject = subject_rule(spec, one._replace(candidates=candidates), self.values.text)
            is_unnamed = subject is not None and subject.points < 0
            if is_unnamed and wanted_kind(spec) != "item":
                continue
            # The extractor's only list is taken to be the document's main one.
            rules = [subject] if subject and (self._num_lists > 1 or not is_unnamed) else []
            yield RowList(one.rows, (rule, *rules, *one.rules), candidates)


def _fits(spec: FieldSpec, mapping: ColumnMap, num_columns: int) -> bool:
    """Labels beside values also come as a table, as does much else that is no list."""
    sure = sum(map(_is_sure, mapping.values()))
    needed = [column for column in spec.fields if column.required]
    lacking = sum(column.name not in mapping for column in needed)
    if lacking and (sure < 2 or 2 * lacking > len(needed)):
        return False
    if not any(column.type == "money" for column in spec.fields):
        return 2 * sure >= len(mapping)
    has_money = any(column.type == "money" and column.name in mapping for column in spec.fields)
    return (has_money or sure > 1) and (sure > 0 or num_columns > 2)


def _has_amounts(found: RowList) -> bool:
    """A line or two that end in a bare number, as `Order 1042` does, are no list."""
    typed = (cell.found for row in found.rows for cell in row.cells.values())
    is_money = any(not one.weak and re.fullmatch(r"-?[\d.]+", "".join(one.values)) for one in typed)
    return is_money or found.adds_up or len(found.rows) > 2 or found.rows[0].proof is not None


def _is_sure(place: Place) -> bool:
    return any(one.rule in _EVIDENCE and one.points > 0 for one in place.rules)
