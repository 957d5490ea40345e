"""Dotted paths, by which the fields of nested objects and the cells of lists are named.

An object is no field itself. Its members are fields with names such as `seller.address.city`, so
each has its own evidence, confidence and corrections.
"""

from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import NamedTuple

from pydantic import JsonValue


class FieldPath(NamedTuple):
    name: str
    item: str | None
    """The number of a list's item, as it was written."""
    column: str | None


def split_path(path: str) -> FieldPath:
    """Splits `order.items.2.price.net` at its number. No name starts with a digit."""
    steps = path.split(".")
    name = list(takewhile(lambda step: not step.isdecimal(), steps))
    item, *column = steps[len(name) :] or [""]
    return FieldPath(".".join(name), item or None, ".".join(column) if column else None)


def is_within(path: str, outer: str) -> bool:
    return f"{path}.".startswith(f"{outer}.")


def flatten_values(
    names: Collection[str], values: Mapping[str, JsonValue], prefix: str = ""
) -> dict[str, JsonValue]:
    """Gives the members of nested objects their dotted names. A null object's are all null."""
    flat: dict[str, JsonValue] = {}
    for key, value in values.items():
        path = prefix + key
        members = [name for name in names if name.startswith(f"{path}.")]
        if members and isinstance(value, dict):
            flat |= flatten_values(members, value, f"{path}.")
        elif members and value is None:
            flat |= dict.fromkeys(members)
        else:
            flat[path] = value
    return flat


def nest_values(values: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """The reverse of `flatten_values`. An object that holds no value is null."""
    nested: dict[str, JsonValue] = {}
    objects: dict[str, dict[str, JsonValue]] = {}
    for path, value in values.items():
        name, _, rest = path.partition(".")
        nested[name] = value
        if rest:
            objects.setdefault(name, {})[rest] = value
    for name, members in objects.items():
        is_empty = all(value in (None, []) for value in members.values())
        nested[name] = None if is_empty else nest_values(members)
    return nested
