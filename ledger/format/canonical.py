"""Canonical JSON (RFC 8785): one value, one sequence of bytes."""

import math
from decimal import Decimal
from functools import lru_cache
from json.encoder import encode_basestring

# Beyond this, a reader that holds numbers as doubles would see another integer.
MAX_INTEGER = 2**53 - 1


def canonical_json(value: object) -> bytes:
    """Raises ValueError for what I-JSON cannot hold: NaN, huge integers, lone surrogates."""
    return _text(value).encode()


def _text(value: object) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        return "{" + ",".join([name + _text(value[key]) for key, name in _names(*value)]) + "}"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) and abs(value) <= MAX_INTEGER:
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return _number(value)
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_text, value)) + "]"
    raise ValueError(f"canonical JSON cannot hold {value!r}")


@lru_cache(256)
def _names(*keys: str) -> list[tuple[str, str]]:
    """Each key and how it is written, in order. The same few sets of keys come again and again."""
    ordered = sorted(keys, key=lambda key: key.encode("utf-16-be"))
    return [(key, f"{encode_basestring(key)}:") for key in ordered]


def _number(value: float) -> str:
    """Section 3.2.2.3. ECMAScript picks the same digits as `repr`, and lays them out otherwise."""
    if value == 0:
        return "0"
    shortest = Decimal(repr(value)).normalize()
    return format(shortest, "f" if 1e-6 <= abs(value) < 1e21 else "e")
