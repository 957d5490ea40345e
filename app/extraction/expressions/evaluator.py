"""Evaluates an expression over a document's fields, within a bounded amount of work."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from app.extraction.expressions import operators
from app.extraction.expressions.operands import (
    Absent,
    Arrival,
    Group,
    Items,
    Metadata,
    NoValueError,
)
from app.extraction.expressions.operators import present
from app.extraction.spec.extractor import FieldSpec
from ledger.format.fields import Field

# A few seconds. It is far more than any check needs that visits each of 5,000 rows a few times.
MAX_STEPS = 1_000_000
# A built-in function passes this many items of a list in the time of one step.
ITEMS_PER_STEP = 10

_BEFORE_THE_FIRST = "the row before the first"

Comprehension = ast.GeneratorExp | ast.ListComp


class _Position(NamedTuple):
    """Where a loop has got to."""

    items: Sequence[Any]
    at: int


_Loops = Mapping[str, _Position]


class Evaluator:
    """Raises NoValueError or DoubtfulValueError where an expression lacks a value."""

    def __init__(
        self, specs: Sequence[FieldSpec], fields: Mapping[str, Field], arrival: Arrival | None
    ) -> None:
        self._document = Group({spec.name: spec for spec in specs}, fields)
        self._recorded = {
            "metadata": Metadata(arrival.metadata if arrival else {}, "metadata"),
            "received": arrival.day if arrival else Absent("received"),
        }
        self._columns: dict[tuple[int, str], tuple[list[Any], Items]] = {}
        self._steps = 0

    def evaluate(self, tree: ast.expr) -> Any:
        self._steps = 0
        return self._value(tree, {})

    def false_rows(self, tree: Comprehension) -> list[str]:
        """The paths of the rows for which a comprehension's condition is false."""
        self._steps = 0
        false = (
            position.items[position.at]
            for loops, value in self._results(tree, tree.generators, {})
            if value is False
            for position in loops.values()
        )
        return list(dict.fromkeys(str(row) for row in false if isinstance(row, Group)))

    def _value(self, node: ast.expr, loops: _Loops) -> Any:
        self._spend(1)
        match node:
            case ast.Constant(value):
                return Decimal(repr(value)) if type(value) in (int, float) else value
            case ast.Name(name):
                return self._named(name, loops)
            case ast.Attribute(owner, name):
                return self._member(self._value(owner, loops), name)
            case ast.UnaryOp(ast.Not(), operand):
                return not self._value(operand, loops)
            case ast.UnaryOp(ast.USub(), operand):
                return operators.negate(self._value(operand, loops))
            case ast.BinOp(left, kind, right):
                return operators.calculate(kind, *self._values((left, right), loops))
            case ast.BoolOp(kind, operands):
                for operand in operands:
                    if bool(result := self._value(operand, loops)) == isinstance(kind, ast.Or):
                        break
                return result
            case ast.Compare(first, kinds, others):
                pairs = zip(kinds, pairwise(self._values((first, *others), loops)), strict=True)
                return all(operators.compare(kind, *pair) for kind, pair in pairs)
            case ast.IfExp(test, body, otherwise):
                return self._value(body if self._value(test, loops) else otherwise, loops)
            case ast.Call(ast.Name("previous"), arguments):
                return self._previous(arguments, loops)
            case ast.Call(ast.Name(name), arguments):
                return operators.call(name, list(self._values(arguments, loops)))
            case ast.List(items) | ast.Tuple(items):
                return _flat(Items(map(present, self._values(items, loops))))
            case ast.GeneratorExp() | ast.ListComp():
                results = self._results(node, node.generators, loops)
                return _flat(Items.without_blanks(value for _, value in results))
        raise ValueError(f"it cannot use {type(node).__name__}")

    def _values(self, nodes: Sequence[ast.expr], loops: _Loops) -> Iterator[Any]:
        for node in nodes:
            if isinstance(value := self._value(node, loops), list):
                self._spend(len(value) // ITEMS_PER_STEP)
            yield value

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ValueError(f"it takes more than {MAX_STEPS:,} steps")

    def _named(self, name: str, loops: _Loops) -> Any:
        if position := loops.get(name):
            return position.items[position.at]
        if name in self._recorded and not self._document.has(name):
            return self._recorded[name]
        return self._document.get(name)

    def _member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Absent):
            return owner
        if isinstance(owner, Group | Metadata):
            return owner.get(name)
        if not isinstance(owner, list):
            raise TypeError(f"a single value has no {name}")
        # The list is kept beside its column, so that no other can take its id.
        if (key := (id(owner), name)) not in self._columns:
            self._spend(len(owner))
            column = Items.without_blanks(self._member(row, name) for row in owner)
            self._columns[key] = owner, _flat(column)
        return self._columns[key][1]

    def _results(
        self, tree: Comprehension, generators: Sequence[ast.comprehension], loops: _Loops
    ) -> Iterator[tuple[_Loops, Any]]:
        """A row that lacks a value which the comprehension needs gives an absent result."""
        if not isinstance(target := generators[0].target, ast.Name):
            raise ValueError("a loop takes one name, as in `for row in items`")
        items = list(present(self._value(generators[0].iter, loops)))
        for index in range(len(items)):
            self._spend(1)
            inner = {**loops, target.id: _Position(items, index)}
            try:
                if not all(self._value(test, inner) for test in generators[0].ifs):
                    continue
                if generators[1:]:
                    yield from self._results(tree, generators[1:], inner)
                else:
                    yield inner, self._value(tree.elt, inner)
            except NoValueError as error:
                if not _is_within_a_row(error.args[0]):
                    raise
                yield inner, Absent(error.args[0])

    def _previous(self, arguments: Sequence[ast.expr], loops: _Loops) -> Any:
        """The first argument with the innermost loop one row back. The second is for its start."""
        if not loops or len(arguments) not in (1, 2):
            raise ValueError("write previous(row.balance, opening) inside a loop over rows")
        name, (items, index) = list(loops.items())[-1]
        if index == 0:
            return self._value(arguments[1], loops) if arguments[1:] else Absent(_BEFORE_THE_FIRST)
        value = self._value(arguments[0], {**loops, name: _Position(items, index - 1)})
        # A balance that is not printed is unknown, and not zero.
        return Absent(value.path) if isinstance(value, Absent) else value


def _is_within_a_row(path: str) -> bool:
    return any(step.isdecimal() for step in path.split(".")) or path == _BEFORE_THE_FIRST


def _flat(items: Items) -> Items:
    # Lists of lists can share their items, and so grow tenfold with every few words.
    if any(isinstance(item, list) for item in items):
        raise ValueError("a list cannot hold lists")
    return items
