"""Tests a value against its field's constraints: a pattern, bounds and lengths."""

import operator
from collections.abc import Mapping, Sequence
from fractions import Fraction

from app.extraction.spec.extractor import MAX_RETRIEVED_ITEMS, FieldSpec
from app.extraction.spec.paths import is_within
from app.extraction.spec.patterns import matches_pattern
from ledger.format.fields import Field


def unmet_constraint(spec: FieldSpec, field: Field) -> str | None:
    """What a field must be and is not, as in `be at least 1`. A list's cells are not tested."""
    if field.status != "found":
        return None
    if isinstance(field.value, list):
        return _unmet_by_list(spec, field.value)
    return unmet_by_value(spec, field.value) if isinstance(field.value, str) else None


def unmet_by_value(spec: FieldSpec, value: str) -> str | None:
    if spec.pattern and not matches_pattern(spec.pattern, value):
        return f"match {spec.pattern}"
    if spec.min_length and len(value) < spec.min_length:
        return f"have at least {spec.min_length} characters"
    # A text's `max_length` bounds what the model may quote, and a person may give more.
    if spec.typed and spec.max_length and len(value) > spec.max_length:
        return f"have at most {spec.max_length} characters"
    bounds = (
        (spec.minimum, operator.ge, "at least"),
        (spec.maximum, operator.le, "at most"),
        (spec.exclusive_minimum, operator.gt, "more than"),
        (spec.exclusive_maximum, operator.lt, "less than"),
        (spec.multiple_of, lambda number, step: number % step == 0, "a multiple of"),
    )
    for bound, holds, words in bounds:
        if bound is not None and not holds(Fraction(value), Fraction(bound)):
            return f"be {words} {bound}"
    return None


def as_needed(spec: FieldSpec, fields: Mapping[str, Field]) -> FieldSpec:
    """The field, required if the optional object that needs it is there among `fields`."""
    members = (
        f for name, f in fields.items() if spec.required_in and is_within(name, spec.required_in)
    )
    is_there = spec.required_in and any(member.status == "found" for member in members)
    return spec.model_copy(update={"required": True}) if is_there else spec


def drop_repeats(spec: FieldSpec, field: Field) -> Field:
    """A document may print one value of a set twice. Two equal rows are left for a person."""
    if not (spec.unique_items and spec.of and isinstance(field.value, list)):
        return field
    firsts: dict[tuple[str, ...], object] = {}
    for item in field.value:
        firsts.setdefault(_item_key(item), item)
    return field.model_copy(update={"value": list(firsts.values())})


def _item_key(item: Field | Mapping[str, Field]) -> tuple[str, ...]:
    """Equal for two items of a list that `unique_items` takes to be the same."""
    cells = [item] if isinstance(item, Field) else item.values()
    return tuple(str(cell.quote if cell.value is None else cell.value) for cell in cells)


def _unmet_by_list(spec: FieldSpec, items: Sequence[Field | Mapping[str, Field]]) -> str | None:
    if spec.min_items and len(items) < spec.min_items:
        return f"have at least {spec.min_items} items"
    # Likewise, a retrieved list's `max_items` bounds only what the model may write.
    if spec.max_items and len(items) > spec.max_items > MAX_RETRIEVED_ITEMS:
        return f"have at most {spec.max_items} items"
    if spec.unique_items and len(set(map(_item_key, items))) < len(items):
        return "have no item twice"
    return None
