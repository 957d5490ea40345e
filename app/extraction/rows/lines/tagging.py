"""Finds rows in text that has no grid, by tagging the words around each amount."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from itertools import permutations, zip_longest
from typing import NamedTuple

from app.extraction.rows.arithmetic import PRODUCT, multiplies
from app.extraction.rows.candidates import Cell, RowCandidate, effect, number_of
from app.extraction.rows.lines.figures import Figure, Line, follows_directly, split_line
from app.extraction.rows.lines.names import trim_names
from app.extraction.rows.movements import settle_movements, signed_balance
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role, column_roles, names_columns, wording_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, lines
from app.extraction.values.currencies import CURRENCY
from app.extraction.values.typed_text import Candidate
from app.reading.layout.cell_text import is_labelled

# A longer line is prose.
MAX_LINE = 200
MAX_FIGURES = 8
MAX_NAME_LINES = 6
# Remarks between the figures of one row.
MAX_LINES_BETWEEN = 2
# Where amounts have no cents, a smaller whole number is a count and a longer one a reference.
WHOLE_AMOUNTS = r"0|-?[1-9]\d{2,8}"

_NAME_END = re.compile(rf"(?:\s(?:{CURRENCY}|[xX×])(?![^\W\d])|[\s:=@|$€£¥]|\s[-+*]|\.{{4,}})+\Z")
_CODE = re.compile(r"(?=(?:[^\d\s]*\d){3})(?!\S*[^\W\d]{4})[A-Z][A-Z\d/-]{4,19}")
_WORD = re.compile(r"[^\W\d]{3}")
_WORDS = effect("words", 1, "these words stand before the row's figures")
_POSITION = effect("position", 1, "its place among the row's figures gives its column")

# From the right.
_RATES: tuple[Role, ...] = ("tax", "discount")

_Tags = dict[Role, Candidate]


class _Block(NamedTuple):
    """The lines of one row."""

    name: Line
    figures: tuple[Figure, ...]
    span: TextSpan
    name_end: int | None = None
    """None if the name runs up to the figures on its line."""
    may_run_on: bool = False


def can_tag(spec: FieldSpec) -> bool:
    """Whether the list has an amount to find its rows by, and needs nothing that has no role."""
    roles = column_roles(spec)
    untagged = [c for c in spec.fields if c not in roles.values() and c.type != "date"]
    has_amount = not roles.keys().isdisjoint(("amount", "unit_price", "debit", "credit"))
    return has_amount and not any(column.required for column in untagged)


def tag_lines(spec: FieldSpec, values: ValueIndex) -> list[RowCandidate]:
    tagger = _Tagger(spec, values)
    rows = [row for block in tagger.blocks() if (row := tagger.row(block))]
    trim_names(rows, tagger.roles, values)
    settle_movements(rows, tagger.roles, values)
    return rows


class _Tagger:
    def __init__(self, spec: FieldSpec, values: ValueIndex) -> None:
        self._values, self._text = values, values.text
        self.roles = column_roles(spec)
        self._dates = [column for column in spec.fields if column.type == "date"]
        self._is_ledger = not self.roles.keys().isdisjoint(("debit", "credit", "balance")) or (
            bool(self._dates) and self.roles.keys().isdisjoint(("quantity", "unit_price"))
        )
        # Where lines that end in amounts are padded, a space at a line's end says nothing.
        amounts = re.findall(r"(?m)\d[.,]\d{2,3}( ?) *$", self._text)
        self._is_padded = 2 * amounts.count(" ") > len(amounts)
        self._spaced = bool(re.search(r"\d \d{3},\d\d(?!\d)|\d 0\d\d\b", self._text)) and (
            not re.search(r"\d[.,]\d{3}[.,]\d\d", self._text)
        )

    def blocks(self) -> list[_Block]:
        spans = lines(self._text.replace("\f", "\n"), self._values.document.whole)
        split = [self._split(span) for span in spans if span.end - span.start <= MAX_LINE]
        blocks: list[_Block] = []
        waiting: list[Line] = []
        are_named_below = False
        for line, below in zip_longest(split, split[1:]):
            if blocks and line.span.start < blocks[-1].span.end:
                continue
            is_near = len(waiting) <= MAX_LINES_BETWEEN and not any(map(self._is_name, waiting))
            follows = blocks and is_near and not self._prices(line, below)
            if follows and (figures := self._completed(blocks[-1], line)):
                span = TextSpan(blocks[-1].span.start, line.span.end)
                blocks[-1], waiting = blocks[-1]._replace(figures=figures, span=span), []
            elif not self._ends_in_amount(line) or self._prices(line, below):
                if not self._is_remark(line, waiting):
                    waiting.append(line)
            elif waiting and self._is_wrapped(waiting[-1]) and self._is_wrapped(line):
                waiting.append(line._replace(has_words=True, tail=()))
            elif line.has_words and not self._is_named_elsewhere(line, waiting, below):
                blocks.append(self._with_lines_above(line, waiting))
                waiting = []
            elif (
                (are_named_below or self._is_under_headings(waiting) or _is_alone(line, waiting))
                and below
                and below.has_words
                and not self._ends_in_amount(below)
            ):
                # Figures right under the headings have no name above them, nor have later ones.
                span, are_named_below = TextSpan(line.span.start, below.span.end), True
                blocks.append(_Block(below, line.tail, span, below.span.end))
                waiting = []
            elif any(one.has_words for one in waiting[-2:]):
                blocks.append(self._named_above(line, waiting))
                waiting = []
            else:
                waiting.append(line)
        loose = {one.span.start for one in split if self._may_end_name(one)}
        loose -= {block.span.start for block in blocks}
        return [block._replace(may_run_on=block.span.end + 1 in loose) for block in blocks]

    def row(self, block: _Block) -> RowCandidate | None:
        tags, is_product = self._tag(block)
        line = block.name
        used = [one.span.start for one in tags.values() if one.span.start >= line.start]
        used += [one.span.start for one in line.tail if not one.is_plain]
        end = block.name_end or min([*used, line.span.end])
        # Beside a quantity on another line, a leading number is part of the name.
        is_named = line.lead and not line.span.overlaps(tags.get("quantity", line.lead).span)
        start = (
            line.lead.span.start if line.lead and is_named and not block.name_end else line.start
        )
        name = TextSpan(start, start + len(_NAME_END.sub("", self._text[start:end])))
        if not any(letter.isalpha() for letter in name.of(self._text)):
            return None
        row = RowCandidate(
            span=block.span,
            label=self._text[start:end].strip(),
            amount=number_of(tags["amount"]),
            balance=number_of(tags.get("balance")),
            base=None if is_product else number_of(tags.get("unit_price")),
            has_quantity=bool(number_of(tags.get("quantity"))),
            has_date=bool(self._dates and line.dates) and line.dates[0].span.end <= line.start,
            proof=PRODUCT if is_product else None,
            may_run_on=block.may_run_on,
            quantity=tags["quantity"].span if "quantity" in tags else None,
        )
        if "amount" not in self.roles and "unit_price" in self.roles:
            tags.setdefault("unit_price", tags["amount"])
        cells = {role: Cell(found, row.proof or _POSITION) for role, found in tags.items()}
        cells["name"] = Cell(self._values.text_at(name), _WORDS)
        rates = [one.number for one in reversed(block.figures) if not one.money]
        rated = [role for role in _RATES if role in self.roles and self.roles[role].type != "money"]
        cells |= {role: Cell(rate, _POSITION) for role, rate in zip(rated, rates, strict=False)}
        if line.code:
            cells["code"] = Cell(self._values.text_at(line.code), _POSITION)
        if not self.roles.keys().isdisjoint(("debit", "credit")):
            row.movement = cells["amount"]
        row.cells = {c.name: _as(c, cells[r]) for r, c in self.roles.items() if r in cells}
        for column, found in zip(self._dates, line.dates, strict=False):
            row.cells[column.name] = Cell(self._values.with_year(found) or found, _POSITION)
        if not is_product and tags.keys() >= {"quantity", "unit_price"} and "amount" in self.roles:
            row.doubt = effect("product", -1, "its quantity times its price is not its amount")
        return row

    def _split(self, span: TextSpan) -> Line:
        """A line is split in a less usual way only if that makes a product hold."""
        split = partial(split_line, span, self._values, dated=bool(self._dates))
        line = split(spaced=self._spaced)
        if self._is_ledger or not line.tail or _product(_all_figures(line)):
            return line
        others = split(spaced=not self._spaced), split(spaced=self._spaced, any_lead=True)
        return next((one for one in others if _product(_all_figures(one))), line)

    def _is_named_elsewhere(self, line: Line, waiting: Sequence[Line], below: Line | None) -> bool:
        """Whether it has only an article's code, and a line beside it can be the name."""
        above = waiting[-1:] if not self._is_under_headings(waiting) else []
        beside = [*above, *([below] if below and not self._ends_in_amount(below) else [])]
        return bool(_CODE.fullmatch(line.words(self._text))) and any(map(self._is_name, beside))

    def _is_under_headings(self, waiting: Sequence[Line]) -> bool:
        return bool(waiting) and names_columns(waiting[-1].span.of(self._text))

    def _ends_in_amount(self, line: Line) -> bool:
        last = _last_amount(line.tail)
        if not last or not last.money or last.is_count:
            return False
        if last is not line.tail[-1] and len(line.tail) > 2 and not _product(_all_figures(line)):
            return False  # It ends in a rate of tax, and the amount may follow on the next line.
        if not last.is_plain or (line.has_words and _product(_all_figures(line))):
            return True
        printed = last.span.of(self._text)
        return not self._values.has_cents and re.fullmatch(WHOLE_AMOUNTS, printed) is not None

    def _prices(self, line: Line, below: Line | None) -> bool:
        """Whether a line such as `2 x 4.50` gives the quantity and price of the one below."""
        if line.has_words or len(line.tail) != 2 or not line.tail[0].is_count or not below:
            return False
        is_total = wording_of(below.words(self._text), ()).kind == "total"
        return not is_total and bool(_product(line.tail + below.tail[-1:]))

    def _with_lines_above(self, line: Line, waiting: Sequence[Line]) -> _Block:
        """Takes in a line above that gives the quantity and price, or opens the name."""
        block = _Block(line, line.tail, line.span)
        if waiting and not waiting[-1].has_words and _product(waiting[-1].tail + line.tail):
            span = TextSpan(waiting[-1].span.start, line.span.end)
            return _Block(line, waiting[-1].tail + line.tail, span)
        first = self._first_name_line([*waiting[-MAX_NAME_LINES:], line])
        if first is line:
            return block
        span = TextSpan(first.span.start, line.span.end)
        return _Block(first._replace(span=span, tail=line.tail), line.tail, span)

    def _named_above(self, line: Line, waiting: Sequence[Line]) -> _Block:
        between = () if waiting[-1].has_words else waiting[-1].tail
        above = waiting[-MAX_NAME_LINES:] if waiting[-1].has_words else waiting[-MAX_NAME_LINES:-1]
        if len(above) > 1 and self._is_reference(above[-1], above[-2]):
            above = above[:-1]
        first, last = self._first_name_line(above), above[-1]
        span = TextSpan(first.span.start, line.span.end)
        if not all(one.is_plain for one in last.tail):
            whole = first._replace(span=TextSpan(span.start, last.span.end), tail=last.tail)
            return _Block(whole, last.tail + between + line.tail, span)
        figures = between + _all_figures(line)
        return _Block(first._replace(dates=first.dates + line.dates), figures, span, last.span.end)

    def _is_reference(self, line: Line, above: Line) -> bool:
        """A shelf's or an article's code may stand between a name and its figures."""
        own, other = (one.span.of(self._text) for one in (line, above))
        is_code = re.match(r"\S*\d", own) and own.isascii() and not _WORD.search(own)
        is_name = self._is_name(above) and _WORD.search(other) and not names_columns(other)
        is_priced = not all(one.is_plain for one in line.tail)
        return bool(is_code and is_name) and not (is_priced or self._is_wrapped(above))

    def _first_name_line(self, above: Sequence[Line]) -> Line:
        first = above[-1]
        for line in reversed(above[:-1]):
            is_adjacent = first.span.start == line.span.end + 1
            if not (line.has_words and is_adjacent and self._is_wrapped(line)):
                break
            first = line
        return first

    def _is_wrapped(self, line: Line) -> bool:
        """Text that was wrapped keeps the space or the comma at which it broke."""
        printed = line.span.of(self._text)
        return printed.endswith((" ", ",", "&")) and not (self._is_padded or is_labelled(printed))

    def _may_end_name(self, line: Line) -> bool:
        return self._is_name(line) and not line.tail

    def _is_name(self, line: Line) -> bool:
        return line.has_words and not is_labelled(line.span.of(self._text))

    def _is_remark(self, line: Line, above: Sequence[Line]) -> bool:
        """A label with its value, such as `Colour: red`, may stand between name and figures."""
        return bool(above and re.fullmatch(r"[^:]{1,30}: .*\S\s*", line.span.of(self._text)))

    def _completed(self, block: _Block, line: Line) -> tuple[Figure, ...]:
        """A row's figures with those under it, if they make its product hold."""
        own = (block.name.lead,) if block.name.lead else ()
        if line.has_words or _product(line.tail) or _product(own + block.figures):
            return ()
        orders = block.figures + line.tail, line.tail + block.figures
        return next((figures for figures in orders if _product(own + figures)), ())

    def _tag(self, block: _Block) -> tuple[_Tags, bool]:
        lead, figures = block.name.lead, block.figures[-MAX_FIGURES:]
        amounts = [one.money for one in figures if one.money and not one.is_plain]
        if self._is_ledger and len(amounts) > 1:
            return {
                "amount": amounts[-2],
                "balance": signed_balance(amounts[-1], self._text),
            }, False
        if tags := _product(figures) or (lead and _product((lead, *figures))):
            return tags, True
        last = _last_amount(figures)
        assert last and last.money
        tags = {"amount": last.money}
        before = list(figures[: figures.index(last)])
        if prices := [one for one in before if one.money and not one.is_plain]:
            tags["unit_price"] = prices[0].money or prices[0].number
        counts = [
            one
            for one, after in zip(before, figures[1:], strict=False)
            if one.is_count
            or (one.is_plain and (prices or follows_directly(self._text, one, after)))
        ]
        if count := (lead if lead and not prices else next(reversed(counts), lead)):
            tags["quantity"] = count.number
        return tags, False


def _is_alone(line: Line, waiting: Sequence[Line]) -> bool:
    """Whether it is a code with figures, and no words wait above it."""
    return line.has_words and not any(one.has_words for one in waiting[-2:])


def _all_figures(line: Line) -> tuple[Figure, ...]:
    return (line.lead, *line.tail) if line.lead else line.tail


def _last_amount(figures: Sequence[Figure]) -> Figure | None:
    return next((one for one in reversed(figures) if one.money), None)


def _product(figures: Sequence[Figure]) -> _Tags | None:
    """The quantity and the price that give the last amount, if two of the figures do."""
    last = _last_amount(figures)
    if not last or not last.money:
        return None
    others = [one for one in figures[-MAX_FIGURES:] if one is not last]
    rebates = [abs(number_of(one.number) or Decimal(0)) for one in others if not one.money]
    pairs = sorted(
        permutations([one for one in others if one.money], 2),
        key=lambda pair: (
            *(not is_so for is_so in (pair[0].is_count, pair[0].has_unit, pair[0].is_plain)),
            pair[1].is_plain,
            # A number further left may be the end of the name.
            -min(one.span.start for one in pair),
        ),
    )
    for count, price in pairs:
        is_free = count.is_plain and number_of(count.number) and not number_of(price.money)
        if not number_of(last.money) and not is_free:
            continue
        if found := multiplies(count.number, price.money or price.number, last.money, rebates):
            return {"quantity": found[0], "unit_price": found[1], "amount": found[2]}
    return None


def _as(column: FieldSpec, cell: Cell) -> Cell:
    """An integer column takes `2.00` as 2, and has no value for 2.5."""
    if column.type != "integer":
        return cell
    whole = (re.sub(r"\.0+$", "", value) for value in cell.found.values)
    return cell._replace(found=cell.found._replace(values=tuple(v for v in whole if "." not in v)))
