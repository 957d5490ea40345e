"""Reads each row of a table under a mapping of its columns."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from app.extraction.rows.arithmetic import PRODUCT, multiplies
from app.extraction.rows.candidates import Cell, RowCandidate, effect, number_of
from app.extraction.rows.lines.figures import leading_code
from app.extraction.rows.movements import settle_movements, signed_balance
from app.extraction.rows.tables.columns import ColumnMap, Place
from app.extraction.rows.tables.profiles import ColumnProfile, is_blank, type_of
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role, column_roles, side_of
from app.extraction.spec.extractor import FieldSpec, FieldType
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate
from app.reading.layout.cell_text import is_figure
from app.reading.layout.table import Row, Table

_ROLES: tuple[Role, ...] = (
    "quantity", "unit_price", "amount", "discount", "debit", "credit", "balance",
)  # fmt: skip


def read_table(
    spec: FieldSpec,
    table: Table,
    profiles: Sequence[ColumnProfile],
    mapping: ColumnMap,
    values: ValueIndex,
) -> list[RowCandidate]:
    reader = _RowReader(spec, profiles, mapping, values)
    rows = [reader.read(row) for row in table.rows if row.cells]
    settle_movements(rows, reader.roles, values)
    if 2 * sum(row.proof is PRODUCT for row in rows) < sum(row.has_quantity for row in rows):
        # Prices by the hundred, say. Products that mostly fail say nothing against one row.
        for row in rows:
            row.doubt = None if row.doubt and row.doubt.rule == "product" else row.doubt
    return rows


class _RowReader:
    def __init__(
        self,
        spec: FieldSpec,
        profiles: Sequence[ColumnProfile],
        mapping: ColumnMap,
        values: ValueIndex,
    ) -> None:
        self._spec, self._profiles, self._mapping, self._values = spec, profiles, mapping, values
        self.roles = column_roles(spec)
        self._columns = _role_columns(self.roles, profiles, mapping)
        self._dates = [one.index for one in profiles if one.cells and one.fit("date", values) > 0.8]
        self._sides = next((one.index for one in profiles if one.gives_sides(values.text)), -1)
        self._reasons = {name: place.reason for name, place in mapping.items()}

    def read(self, row: Row) -> RowCandidate:
        text = self._values.text
        spans = {
            cell.column: TextSpan(cell.start, cell.end)
            for cell in row.cells
            if not is_blank(cell.of(text))
        }
        words = [one for cell in row.cells if not is_figure(one := cell.of(text))]
        candidate = RowCandidate(
            span=TextSpan(row.cells[0].start, max(cell.end for cell in row.cells)),
            label=" ".join(words),
            is_carried=row.is_carried,
            has_date=any(self._value("date", spans.get(index)) for index in self._dates),
            side=side_of(spans[self._sides].of(text)) if self._sides in spans else 0,
            grid=tuple((span, self._profiles[index].heading) for index, span in spans.items()),
        )
        for column in self._spec.fields:
            place = self._mapping.get(column.name)
            if place and place.column.index in spans:
                candidate.cells[column.name] = self._cell(column, place, row)
        figures = {
            role: found
            for role, index in self._columns.items()
            if (found := self._value(type_of(role), spans.get(index)))
        }
        if "balance" in figures:
            candidate.balance = number_of(signed_balance(figures["balance"], text))
        candidate.has_quantity = "quantity" in figures or figures.keys() >= {"unit_price", "amount"}
        self._add_amount(candidate, figures, row)
        self._multiply(candidate, figures)
        if row.is_guessed and not candidate.proof and not candidate.doubt:
            candidate.doubt = effect("blank", -1, "the text does not show which cells are blank")
        return candidate

    def _value(self, kind: FieldType, span: TextSpan | None) -> Candidate | None:
        return self._values.in_cell(kind, span) if span else None

    def _cell(self, column: FieldSpec, place: Place, row: Row) -> Cell:
        source, rule = row.cell(place.column.index), self._reasons[column.name]
        assert source
        span = TextSpan(source.start, source.end)
        if column == self.roles.get("name") and (code := leading_code(self._values.text, span)):
            # Only a code that is set off in brackets: in a cell of its own, the rest is the name.
            span = (
                TextSpan(code.end + 1, span.end)
                if not code.of(self._values.text)[0].isalnum()
                else span
            )
        found = self._values.in_cell(column.type, span) or Candidate(span, ())
        if column.type == "text" and source.wrapped:
            rest = (self._values.text_at(TextSpan(*one)).values[0] for one in source.wrapped)
            found = found._replace(values=(" ".join([*found.values, *rest]),))
        if column == self.roles.get("balance"):
            found = signed_balance(found, self._values.text)
        if column.type == "date" and found.weak and found.values:
            rule = effect("year", 1, f"{rule.detail}, and the document's dates give its year")
        by_model = place.is_guess and any(one.rule == "model" for one in place.rules)
        return Cell(found, rule, place.column.heading, by_model, place.is_guess)

    def _add_amount(
        self, candidate: RowCandidate, figures: Mapping[Role, Candidate], row: Row
    ) -> None:
        cells, columns = candidate.cells, self._columns
        names = [self.roles[role].name for role in ("debit", "credit") if role in self.roles]
        paid_in, paid_out = (number_of(figures.get(role)) for role in ("credit", "debit"))
        is_shared = "debit" in columns and columns["debit"] == columns.get("credit")
        moved = [name for name in names if name in cells and cells[name].found.values]
        if moved and (is_shared or (row.is_guessed and len(moved) == 1)):
            candidate.movement = cells[moved[0]]
            candidate.amount = number_of(candidate.movement.found)
            candidate.cells = {name: cell for name, cell in cells.items() if name not in names}
        elif paid_in is not None or paid_out is not None:
            candidate.amount = (paid_in or Decimal(0)) - abs(paid_out or Decimal(0))
            if (signed := self.roles.get("amount")) and "amount" not in columns:
                found = figures["debit" if paid_out or paid_in is None else "credit"]
                rule = effect("sign", 1, "money out is negative, and money in positive")
                sign = "-" if paid_out else ""
                found = found._replace(values=tuple(sign + v.lstrip("-") for v in found.values))
                cells[signed.name] = Cell(found, rule)
        else:
            priced: Role = "amount" if "amount" in columns else "unit_price"
            candidate.amount = number_of(figures.get(priced))
        if candidate.amount is None and (last := self._amount_with_label(row)):
            candidate.amount = number_of(last)

    def _amount_with_label(self, row: Row) -> Candidate | None:
        """A subtotal often shares one cell with its label."""
        last = row.cells[-1]
        if last.column != self._columns.get("amount") or not re.match(
            r"\D{4}", last.of(self._values.text)
        ):
            return None
        return next(reversed(self._values.within("money", TextSpan(last.start, last.end))), None)

    def _multiply(self, candidate: RowCandidate, figures: Mapping[Role, Candidate]) -> None:
        if not all(role in figures for role in _ROLES[:3]):
            return
        quantity, price, amount = (figures[role] for role in _ROLES[:3])
        # Under any heading, a percentage may be a discount.
        rates = (span for span, _ in candidate.grid if span.of(self._values.text).endswith("%"))
        offered = [figures.get("discount"), *(self._value("number", span) for span in rates)]
        rebates = [abs(rebate) for one in offered if (rebate := number_of(one))]
        if not (settled := multiplies(quantity, price, amount, rebates)):
            printed = (one.span.of(self._values.text) for one in (quantity, price, amount))
            candidate.doubt = effect("product", -1, "{} times {} is not {}".format(*printed))
            return
        candidate.proof = PRODUCT
        for role, found in zip(_ROLES, settled, strict=False):
            name = self.roles[role].name if role in self.roles else ""
            if (cell := candidate.cells.get(name)) and len(cell.found.values) > 1:
                candidate.cells[name] = cell._replace(found=found, rule=PRODUCT)


def _role_columns(
    roles: Mapping[Role, FieldSpec], profiles: Sequence[ColumnProfile], mapping: ColumnMap
) -> dict[Role, int]:
    """The column of each role. One that the extractor does not ask for still serves to check."""
    columns: dict[Role, int] = {}
    for role in _ROLES:
        if place := mapping.get(roles[role].name if role in roles else ""):
            is_half = role == "amount" and (
                place.column.plays("debit") or place.column.plays("credit")
            )
            if not is_half:
                columns[role] = place.column.index
    for role in _ROLES:
        free = [one for one in profiles if one.plays(role) and one.index not in columns.values()]
        is_movement = role in ("debit", "credit")
        if free and role not in columns and not (is_movement and "amount" in columns):
            columns[role] = max(free, key=lambda one: (role in one.proved, one.index)).index
    return columns
