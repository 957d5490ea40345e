"""Maps a table's columns to a list's, once for the whole table."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from app.extraction.propose.keywords import relevance
from app.extraction.rows.candidates import effect
from app.extraction.rows.tables.profiles import MIN_FIT, ColumnProfile
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role, column_roles, is_before_tax, plain_words
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from ledger.format.fields import RuleEffect

BEAM = 12
LEADING_MAPPINGS = 3
# A column is a guess unless every mapping that puts its field elsewhere is this far behind.
SETTLED_MARGIN = 0.75
_MOVEMENTS = ("debit", "credit")


class Advice(NamedTuple):
    """What is known of a list's columns beyond the table itself."""

    quoted: Mapping[str, Sequence[TextSpan]] = {}
    """Where the model found each column's value, in the first rows."""
    headings: Mapping[str, str] = {}
    """The column that reviewers took from under each heading, by `heading_key`."""


class Place(NamedTuple):
    column: ColumnProfile
    rules: tuple[RuleEffect, ...]
    is_guess: bool = False

    @property
    def points(self) -> float:
        return sum(one.points for one in self.rules)

    @property
    def reason(self) -> RuleEffect:
        return max(self.rules, key=lambda one: one.points)


ColumnMap = dict[str, Place]


def heading_key(heading: str) -> str:
    """A hash, so that a head holds none of its documents' text."""
    return hashlib.sha256(plain_words(heading).encode()).hexdigest()[:16] if heading else ""


def map_columns(
    spec: FieldSpec, profiles: Sequence[ColumnProfile], values: ValueIndex, advice: Advice
) -> list[ColumnMap]:
    """The leading mappings, the best first."""
    roles = {column.name: role for role, column in column_roles(spec).items()}
    beam: list[ColumnMap] = [{}]
    for position, field in enumerate(spec.fields):
        role, places = roles.get(field.name), []
        for column in profiles:
            if column.fit(field.type, values) >= MIN_FIT:
                rules = [*_by_heading(field, role, column), *_by_advice(field, column, advice)]
                rules += _by_cells(field, role, column, profiles, values)
                # Where nothing else speaks, fields tend to be listed in the table's order.
                apart = abs(position / len(spec.fields) - column.index / len(profiles))
                rules.append(effect("order", -apart / 4, "the columns stand in this order"))
                places.append(Place(column, tuple(rules)))
        beam += [
            mapping | {field.name: place}
            for mapping in beam
            for place in places
            if place.points > 0 and _is_free(place.column, role, mapping, roles)
        ]
        beam = sorted(beam, key=lambda mapping: -points_of(mapping))[:BEAM]
    fullest = [one for one in beam if one and len(one) >= len(beam[0])]
    return [_with_guesses(one, fullest) for one in fullest[:LEADING_MAPPINGS]]


def points_of(mapping: ColumnMap) -> float:
    return sum(place.points for place in mapping.values())


def _by_heading(field: FieldSpec, role: Role | None, column: ColumnProfile) -> Iterator[RuleEffect]:
    says = f"its column is headed “{column.heading}”"
    if plain_words(column.heading) in map(plain_words, (field.name, *field.labels)):
        yield effect("heading", 8, says)
        return
    if matches := relevance(field, column.heading):
        yield effect("heading", min(3, 1.5 * matches), says)
    if not role or not column.named:
        return
    if column.named == role:
        is_net = is_before_tax(f"{field.name} {field.description}") is not False
        yield effect("heading", 4 + 1.5 * (is_before_tax(column.heading) is is_net), says)
    elif column.named == "price" and role in ("unit_price", "amount"):
        yield effect("heading", 2.5 if role == "unit_price" else 1.5, says)
    elif column.named == "amount" and role in _MOVEMENTS:
        # One column of signed amounts serves for money in and out, and those two for the one.
        yield effect("heading", 0.5, says)
    elif role not in column.proved and not (column.named in _MOVEMENTS and role == "amount"):
        yield effect("heading", -4, says)


def _by_advice(field: FieldSpec, column: ColumnProfile, advice: Advice) -> Iterator[RuleEffect]:
    if learned := advice.headings.get(heading_key(column.heading)):
        detail = f"reviewers took {learned} from under “{column.heading}”"
        yield effect("reviews", 12 if learned == field.name else -12, detail)
    quoted = advice.quoted.get(field.name, ())
    if 2 * sum(any(map(one.overlaps, column.cells)) for one in quoted) > len(quoted):
        yield effect("model", 0.7, "the model took the first rows' values from its column")


def _by_cells(
    field: FieldSpec,
    role: Role | None,
    column: ColumnProfile,
    profiles: Sequence[ColumnProfile],
    values: ValueIndex,
) -> Iterator[RuleEffect]:
    # An optional field takes a column only on some evidence.
    yield effect("type", 1 if field.required else -1, f"its column holds the type {field.type}")
    if role in column.proved:
        yield column.proved[role]
    elif role in _MOVEMENTS and "amount" in column.proved:
        yield column.proved["amount"]
    elif column.proved and not (role == "amount" and column.proved.keys() <= set(_MOVEMENTS)):
        yield effect("type", -2, "arithmetic gives its column another role")
    if role == "name":
        most = max(one.letters(values.text) for one in profiles)
        share = column.letters(values.text) / most if most else 0
        yield effect("words", 3 * share if share else -5, "its column has the most words")
    elif role == "amount" or role in _MOVEMENTS:
        found = [values.in_cell("money", cell) for cell in column.cells]
        if any(one and not one.weak for one in found) and not column.plays("balance"):
            shared = column.is_sparse == (role != "amount")
            points = 1.3 + 0.2 * shared + (column.index / len(profiles) if role == "amount" else 0)
            yield effect("type", points, "its column holds amounts")
    elif field.typed and field.type not in ("money", "number", "integer", "identifier"):
        yield effect("type", 2 * bool(column.cells), f"its column holds the type {field.type}")
        earlier = (one for one in profiles[: column.index] if one.cells)
        if field.name == "date" and not any(one.fit("date", values) >= MIN_FIT for one in earlier):
            yield effect("order", 1, "its column is the first with dates")
    elif field.type == "text" and not column.letters(values.text):
        yield effect("type", -0.8, "its column holds no words")


def _is_free(
    column: ColumnProfile, role: Role | None, mapping: ColumnMap, roles: Mapping[str, Role]
) -> bool:
    holders = [roles.get(name) for name, place in mapping.items() if place.column is column]
    is_signed = not column.is_sparse or column.plays("amount")
    return not holders or (is_signed and all(one in _MOVEMENTS for one in (role, *holders)))


def _with_guesses(mapping: ColumnMap, leading: Sequence[ColumnMap]) -> ColumnMap:
    """The model's advice breaks a tie, but does not make it none."""

    def by_rules(one: ColumnMap) -> float:
        return sum(r.points for place in one.values() for r in place.rules if r.rule != "model")

    close = [one for one in leading if by_rules(mapping) - by_rules(one) < SETTLED_MARGIN]
    return {
        name: place._replace(
            is_guess=any(name in one and one[name].column is not place.column for one in close)
        )
        for name, place in mapping.items()
    }
