"""Parses an expression, and refuses one that could not work on any document."""

import ast
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from app.extraction.expressions.evaluator import Evaluator
from app.extraction.expressions.operands import Absent, Arrival, NoValueError
from app.extraction.expressions.operators import FUNCTIONS
from app.extraction.spec.extractor import FieldSpec
from ledger.format.fields import Field

_CALLABLE = (*FUNCTIONS, "previous")
_RECORDED = {"metadata", "received"}
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.List, ast.Tuple),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.UnaryOp, ast.USub, ast.Not),
    *(ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.IfExp, ast.expr_context),
    *(ast.GeneratorExp, ast.ListComp, ast.comprehension),
)
_SAMPLES: dict[str, str | bool] = {"date": "2000-01-01", "datetime": "2000-01-01", "boolean": True}


@lru_cache(maxsize=1024)
def parse_expression(source: str) -> ast.expr:
    try:
        return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError("is not an expression such as `sum(items.amount) == total`") from None


def dry_run(source: str, specs: Sequence[FieldSpec]) -> Any:
    """The expression's value on sample fields, or None if they give it none.

    Raises ValueError for an error of syntax, name or type, which each document would meet.
    """
    tree = parse_expression(source)
    _check_names(tree, specs)
    samples = {spec.name: _sample(spec) for spec in specs}
    try:
        value = Evaluator(specs, samples, Arrival(date(2000, 1, 1), {})).evaluate(tree)
    except (ArithmeticError, NoValueError):
        return None
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot be worked out: {error}") from None
    return None if isinstance(value, Absent) else value


def _check_names(tree: ast.expr, specs: Sequence[FieldSpec]) -> None:
    nodes = list(ast.walk(tree))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = {spec.name.partition(".")[0] for spec in specs} | _RECORDED
    names |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    members = {step for spec in specs for step in spec.name.split(".")[1:]}
    members |= {step for spec in specs for one in spec.fields for step in one.name.split(".")}
    has_metadata = any(isinstance(node, ast.Name) and node.id == "metadata" for node in nodes)
    for node in nodes:
        if not isinstance(node, _SYNTAX):
            raise ValueError(f"uses {type(node).__name__}, which an expression cannot")
        if node in called:
            if not isinstance(node, ast.Name) or node.id not in _CALLABLE:
                raise ValueError(f"calls {ast.unparse(node)}; use one of {', '.join(_CALLABLE)}")
        elif isinstance(node, ast.Name) and node.id not in names:
            raise ValueError(f"names {node.id!r}, which is not a field")
        # The metadata may have any key.
        elif isinstance(node, ast.Attribute) and node.attr not in members and not has_metadata:
            raise ValueError(f"names {node.attr!r}, which is not in a list's rows or in an object")


def _sample(spec: FieldSpec) -> Field:
    # Two items, so that the second has a previous one.
    if spec.of:
        return Field(status="found", value=[_sample(spec.columns[0])] * 2)
    if spec.fields:
        return Field(status="found", value=[{one.name: _sample(one) for one in spec.fields}] * 2)
    return Field(status="found", value=_SAMPLES.get(spec.type, "1"))
