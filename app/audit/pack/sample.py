"""Draws a sample from a seed, with SHA-256 and exact arithmetic, so anyone can draw it again."""

import hashlib
import heapq
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction


def draw_at_random(seed: str, size: int, document_ids: Iterable[str]) -> list[str]:
    """A larger sample from the same seed begins with the smaller one."""
    return heapq.nsmallest(size, document_ids, key=lambda id_: _digest(seed, id_))


def draw_by_amount(
    seed: str, size: int, amounts: Mapping[str, Sequence[tuple[str, Decimal]]]
) -> list[str]:
    """Draws `size` monetary units in each currency, and gives each unit's document once."""
    drawn = (id_ for key in sorted(amounts) for id_ in _systematic(seed, size, key, amounts[key]))
    return list(dict.fromkeys(drawn))


def _systematic(
    seed: str, size: int, currency: str, amounts: Sequence[tuple[str, Decimal]]
) -> Iterator[str]:
    """Lays the amounts end to end, and picks at even intervals from a start that the seed sets."""
    total = sum(abs(Fraction(amount)) for _, amount in amounts)
    start = Fraction(int.from_bytes(_digest(seed, currency)), 2**256)
    running, num_passed = Fraction(), 0
    for document_id, amount in amounts if total else ():
        running += abs(Fraction(amount))
        if (reached := math.ceil(running * size / total - start)) > num_passed:
            num_passed = reached
            yield document_id


def _digest(seed: str, name: str) -> bytes:
    return hashlib.sha256(f"{seed}\n{name}".encode()).digest()
