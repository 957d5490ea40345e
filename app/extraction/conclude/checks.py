"""Validates and runs an extractor's checks: expressions over fields, in decimal arithmetic."""

import ast
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from app.extraction.evidence.fields import rows_of
from app.extraction.spec.extractor import Extractor, FieldSpec
from ledger.format.fields import CheckResult, Field, Reason

_FUNCTIONS: dict[str, Callable[..., Any]] = {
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
    "date": date.fromisoformat,
    "days": lambda count: timedelta(int(count)),
}
_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.List, ast.Tuple),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.UnaryOp, ast.USub, ast.Not),
    *(ast.BoolOp, ast.boolop, ast.Compare, ast.cmpop, ast.IfExp, ast.expr_context),
    *(ast.GeneratorExp, ast.ListComp, ast.comprehension),
)


class _MissingValueError(Exception):
    """A check refers to a field that has no value."""


def run_checks(
    extractor: Extractor, fields: Mapping[str, Field]
) -> tuple[tuple[CheckResult, ...], tuple[Reason, ...]]:
    results = tuple(_run(check, extractor, fields) for check in extractor.checks)
    reasons = tuple(
        Reason(code="check_failed", detail=f"{result.check}: {result.detail}")
        for result in results
        if result.outcome == "failed"
    )
    return results, reasons


def validate_check(check: str, extractor: Extractor) -> None:
    """Raises ValueError, saying what is wrong with the expression."""
    try:
        tree = ast.parse(check.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError("is not an expression such as `sum(items.amount) == total`") from None
    nodes = list(ast.walk(tree))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = set(extractor.field_names)
    names |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    columns = {column.name for spec in extractor.fields for column in spec.fields}
    for node in nodes:
        if not isinstance(node, _SYNTAX):
            raise ValueError(f"uses {type(node).__name__}, which a check cannot")
        if node in called:
            if not isinstance(node, ast.Name) or node.id not in _FUNCTIONS:
                raise ValueError(f"calls {ast.unparse(node)}; use one of {', '.join(_FUNCTIONS)}")
        elif isinstance(node, ast.Name) and node.id not in names:
            raise ValueError(f"names {node.id!r}, which is not a field")
        elif isinstance(node, ast.Attribute) and node.attr not in columns:
            raise ValueError(f"names {node.attr!r}, which is not a column of a list")
    # A dry run on sample values catches type errors now, rather than on each document.
    try:
        outcome = _evaluate(
            tree.body, extractor, {one.name: _sample(one) for one in extractor.fields}
        )
    except ArithmeticError:
        return
    except (TypeError, ValueError, KeyError) as error:
        raise ValueError(f"cannot be worked out: {error}") from None
    if not isinstance(outcome, bool):
        raise ValueError("must be true or false; compare two things, as in `total > 0`")


def _run(check: str, extractor: Extractor, fields: Mapping[str, Field]) -> CheckResult:
    tree = ast.parse(check.strip(), mode="eval").body
    try:
        if _evaluate(tree, extractor, fields):
            return CheckResult(check=check, outcome="passed")
        detail = "is false"
        if isinstance(tree, ast.Compare):
            sides = [
                side
                for side in (tree.left, *tree.comparators)
                if not isinstance(side, ast.Constant)
            ]
            shown = (
                f"{ast.unparse(side)} is {_evaluate(side, extractor, fields)}" for side in sides
            )
            detail = ", ".join(shown)[:500] or detail
    except _MissingValueError as error:
        return CheckResult(check=check, outcome="skipped", detail=f"{error} has no value")
    except (ArithmeticError, TypeError, ValueError, KeyError) as error:
        detail = f"could not be worked out ({type(error).__name__})"
    return CheckResult(check=check, outcome="failed", detail=detail)


def _evaluate(tree: ast.expr, extractor: Extractor, fields: Mapping[str, Field]) -> Any:
    from simpleeval import EvalWithCompoundTypes, InvalidExpression  # type: ignore[import-untyped]

    def name(node: ast.Name) -> Any:
        if node.id not in extractor.field_names:
            raise ValueError(f"{node.id} is not a field")
        return _operand(extractor.field(node.id), fields.get(node.id))

    def column(node: ast.Attribute) -> Any:
        rows = evaluator.nodes[type(node.value)](node.value)
        if isinstance(rows, list):
            return [_operand(*row[node.attr]) for row in rows]
        return _operand(*rows[node.attr])

    def constant(node: ast.Constant) -> Any:
        return Decimal(repr(node.value)) if type(node.value) in (int, float) else node.value

    def flat(make: Callable[[Any], Any]) -> Callable[[Any], Any]:
        # Lists of lists can share their items, and so grow tenfold with every few words.
        def checked(node: ast.expr) -> Any:
            items = make(node)
            if any(isinstance(item, list | tuple) for item in items):
                raise ValueError("a list cannot hold lists")
            return items

        return checked

    evaluator = EvalWithCompoundTypes(names=name, functions=dict(_FUNCTIONS))
    evaluator.nodes |= {ast.Attribute: column, ast.Constant: constant}
    lists = ast.List, ast.Tuple, ast.ListComp, ast.GeneratorExp
    evaluator.nodes |= {kind: flat(evaluator.nodes[kind]) for kind in lists}
    # Only decimals multiply, so no expression can build a huge string or list.
    evaluator.operators |= {
        ast.Mult: lambda a, b: Decimal(+a) * +b,
        ast.Div: lambda a, b: Decimal(+a) / +b,
    }
    try:
        return evaluator.eval("", tree)
    except InvalidExpression as error:
        raise ValueError(str(error)) from None


def _operand(spec: FieldSpec, field: Field | None) -> Any:
    if field is None or field.status != "found":
        raise _MissingValueError(spec.name)
    if spec.of:
        return [_operand(spec.columns[0], row.get(spec.name)) for row in rows_of(spec, field)]
    if spec.fields:
        return [
            {column.name: (column, row.get(column.name)) for column in spec.fields}
            for row in rows_of(spec, field)
        ]
    if spec.type in ("money", "number", "integer"):
        return Decimal(str(field.value))
    return date.fromisoformat(str(field.value)) if spec.type == "date" else field.value


def _sample(spec: FieldSpec) -> Field:
    if spec.of:
        return Field(status="found", value=[_sample(spec.columns[0])])
    if spec.fields:
        return Field(status="found", value=[{one.name: _sample(one) for one in spec.fields}])
    samples: dict[str, str | bool] = {"date": "2000-01-01", "boolean": True}
    return Field(status="found", value=samples.get(spec.type, "1"))
