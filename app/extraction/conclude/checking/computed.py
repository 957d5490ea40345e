"""Works out an extractor's computed fields from its other fields."""

import ast
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal

from app.extraction.conclude.checking.checks import CHECK_FAILED, CHECK_SKIPPED, describe_error
from app.extraction.evidence.fields import rows_of
from app.extraction.expressions.evaluator import Evaluator
from app.extraction.expressions.operands import (
    Arrival,
    DoubtfulValueError,
    NoValueError,
    Untyped,
)
from app.extraction.expressions.operators import present
from app.extraction.expressions.syntax import dry_run, parse_expression
from app.extraction.spec.extractor import NUMERIC_TYPES, Extractor, FieldSpec
from app.extraction.spec.paths import is_within
from ledger.format.fields import Field, Reason, RuleEffect, ScoredCandidate

COMPUTE_RULE = "compute"


def compute_fields(
    extractor: Extractor, fields: Mapping[str, Field], arrival: Arrival | None
) -> tuple[dict[str, Field], list[Reason]]:
    """The fields with the computed ones added or renewed, and the reasons that those give."""
    known, reasons = dict(fields), []
    for index, spec in enumerate(extractor.computed):
        inputs = (*extractor.fields, *extractor.computed[:index])
        known[spec.name], reason = _compute(spec, inputs, known, arrival)
        reasons += [reason] if reason else []
    return known, reasons


def validate_computed(extractor: Extractor, index: int) -> None:
    """Raises ValueError, saying what is wrong with the expression."""
    spec = extractor.computed[index]
    sample = dry_run(spec.compute or "", (*extractor.fields, *extractor.computed[:index]))
    try:
        # Whether a result is whole depends on the document.
        if sample is not None:
            _as_value("number" if spec.type == "integer" else spec.type, sample)
    except ValueError:
        raise ValueError(f"does not give a value of the type {spec.type}") from None


def _compute(
    spec: FieldSpec,
    inputs: Sequence[FieldSpec],
    fields: Mapping[str, Field],
    arrival: Arrival | None,
) -> tuple[Field, Reason | None]:
    tree = parse_expression(spec.compute or "")
    value, code, outcome = None, None, ""
    try:
        value = _as_value(spec.type, present(Evaluator(inputs, fields, arrival).evaluate(tree)))
        currency = _currency(tree, inputs, fields) if spec.type == "money" else None
        field = Field(status="found", value=value, currency=currency)
    except NoValueError as error:
        field, outcome = Field(status="not_found"), f", and {error} has no value"
    except DoubtfulValueError as error:
        code, outcome = CHECK_SKIPPED, f", and {' is '.join(error.args)}"
        field = Field(status="invalid")
    except (ArithmeticError, TypeError, ValueError) as error:
        code, outcome = CHECK_FAILED, f", which could not be worked out ({describe_error(error)})"
        field = Field(status="invalid")
    how = f"is computed as {spec.compute}{outcome}"
    rule = RuleEffect(rule=COMPUTE_RULE, points=0, detail=f"it {how}")
    ranking = (ScoredCandidate(value=value, rules=(rule,)),)
    update = {"decided_by": "rule", "inferred": True, "review": bool(code), "ranking": ranking}
    reason = Reason(code=code, detail=f"{spec.name} {how}") if code else None
    return field.model_copy(update=update), reason


def _as_value(kind: str, result: object) -> str | bool:
    if isinstance(result, Untyped) and kind in (*NUMERIC_TYPES, "date"):
        result = result.like(date.min if kind == "date" else Decimal())
    match result:
        case bool() if kind == "boolean":
            return result
        case Decimal() if kind == "integer" and result == result.to_integral_value():
            return f"{result.to_integral_value():f}"
        case Decimal() if kind in NUMERIC_TYPES and kind != "integer" and result.is_finite():
            return f"{result or abs(result):f}"
        case date() if kind == "date":
            return (result.date() if isinstance(result, datetime) else result).isoformat()
        case str() if kind == "text":
            return str(result)
    raise ValueError(f"{str(result)[:60]} is no {kind}")


def _currency(
    tree: ast.expr, inputs: Sequence[FieldSpec], fields: Mapping[str, Field]
) -> str | None:
    """The currency of the amounts that the expression names, if they have one and the same."""
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    codes = set()
    for spec in inputs:
        if any(is_within(spec.name, name) for name in names) and (field := fields.get(spec.name)):
            cells = (cell for row in rows_of(spec, field) for cell in row.values())
            codes |= {one.currency for one in (field, *cells) if one.currency}
    return codes.pop() if len(codes) == 1 else None
