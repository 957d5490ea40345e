"""The operators and functions of expressions, in decimal arithmetic and with absent values."""

import ast
import operator
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from app.extraction.expressions.operands import Absent, Items, NoValueError, Untyped

# Text and lists can be joined to themselves, and so double with every few words of an expression.
MAX_JOINED = 100_000

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "all": all,
    "any": any,
    "len": len,
    "max": max,
    "min": min,
    "sum": sum,
    "round": lambda number, places=0: Decimal(number).quantize(
        Decimal(1).scaleb(-int(places)), "ROUND_HALF_UP"
    ),
    "date": lambda text: date.fromisoformat(text[:10] if isinstance(text, Untyped) else text),
    "days": lambda count: timedelta(int(count)),
}
_ORDERINGS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def present(value: Any) -> Any:
    if isinstance(value, Absent):
        raise NoValueError(value.path)
    return value


def as_number(value: Any) -> Any:
    if isinstance(value, Items) and any(isinstance(item, Untyped) for item in value):
        return Items(map(as_number, value))
    return value.as_number() if isinstance(value, Untyped) else value


def call(name: str, arguments: list[Any]) -> Any:
    arguments = [present(one) for one in arguments]
    first = next(iter(arguments), None)
    # Blanks alone have a sum and a count, but no least, and nothing is known to be true of them.
    if isinstance(first, Items) and first.blank and not first and name not in ("sum", "len"):
        raise NoValueError(first.blank)
    if name not in ("date", "len", "all", "any"):
        arguments = [as_number(one) for one in arguments]
    result = FUNCTIONS[name](*arguments)
    return Decimal(result) if type(result) is int else result


def negate(value: Any) -> Any:
    return value if _is_blank(value) else -as_number(present(value))


def calculate(kind: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(kind, ast.Mult | ast.Div):
        # Only decimals multiply, so no expression can build a huge string or list.
        left, right = Decimal(+as_number(present(left))), +as_number(present(right))
        return left * right if isinstance(kind, ast.Mult) else left / right
    if _is_blank(right) and isinstance(left, Decimal | Absent):
        return left
    if _is_blank(left) and isinstance(right, Decimal):
        return right if isinstance(kind, ast.Add) else -right
    left, right = present(left), present(right)
    if isinstance(left, Untyped) and isinstance(right, Untyped | timedelta):
        left = left.like(date.min if isinstance(right, timedelta) else Decimal())
    left, right = _matched(left, right)
    if isinstance(kind, ast.Sub):
        return left - right
    if isinstance(joined := left + right, str | list | tuple) and len(joined) > MAX_JOINED:
        raise ValueError(f"it joins more than {MAX_JOINED:,} items")
    return joined


def compare(kind: ast.cmpop, left: Any, right: Any) -> bool:
    if isinstance(kind, ast.In | ast.NotIn):
        return _contains(present(right), left) == isinstance(kind, ast.In)
    if left is None or right is None:
        left, right = (None if isinstance(one, Absent) else one for one in (left, right))
    return _ORDERINGS[type(kind)](*_matched(present(left), present(right)))


def _contains(container: Any, item: Any) -> bool:
    if not isinstance(container, list | tuple):
        return present(item) in container
    if isinstance(item, Absent) and None in container:
        return True
    return any(operator.eq(*_matched(present(item), one)) for one in container)


def _is_blank(value: Any) -> bool:
    return isinstance(value, Absent) and value.is_cell


def _matched(left: Any, right: Any) -> tuple[Any, Any]:
    if {type(left), type(right)} == {date, datetime}:
        return date(left.year, left.month, left.day), date(right.year, right.month, right.day)
    if isinstance(left, Untyped):
        return left.like(right), right
    return left, right.like(left) if isinstance(right, Untyped) else right
