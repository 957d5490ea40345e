"""Validates and runs an extractor's checks: expressions over its fields that must be true."""

import ast
from collections.abc import Mapping

from app.extraction.expressions.evaluator import Comprehension, Evaluator
from app.extraction.expressions.operands import Arrival, DoubtfulValueError, NoValueError
from app.extraction.expressions.operators import present
from app.extraction.expressions.syntax import dry_run, parse_expression
from app.extraction.spec.extractor import Extractor
from ledger.format.fields import CheckResult, Field, Reason

# These reasons are found afresh whenever a value changes.
CHECK_FAILED, CHECK_SKIPPED = CHECK_REASONS = ("check_failed", "check_skipped")
MAX_ROWS_NAMED = 10


def run_checks(
    extractor: Extractor, fields: Mapping[str, Field], arrival: Arrival | None = None
) -> tuple[tuple[CheckResult, ...], tuple[Reason, ...]]:
    evaluator = Evaluator(extractor.all_fields, fields, arrival)
    outcomes = [_run(check, evaluator) for check in extractor.checks]
    reasons = tuple(
        Reason(code=code, detail=f"{result.check}: {result.detail}")
        for result, code in outcomes
        if code
    )
    return tuple(result for result, _ in outcomes), reasons


def failing_rows(extractor: Extractor, fields: Mapping[str, Field], check: str) -> list[str]:
    """The paths, such as `items.2`, of the rows that make a failed check's `all(...)` false."""
    return _false_rows(parse_expression(check), Evaluator(extractor.all_fields, fields, None))


def validate_check(check: str, extractor: Extractor) -> None:
    """Raises ValueError, saying what is wrong with the expression."""
    if not isinstance(dry_run(check, extractor.all_fields), bool | None):
        raise ValueError("must be true or false; compare two things, as in `total > 0`")


def _run(check: str, evaluator: Evaluator) -> tuple[CheckResult, str | None]:
    """The result, and the code of the reason for review if it gives one."""
    tree = parse_expression(check)
    try:
        if present(evaluator.evaluate(tree)):
            return CheckResult(check=check, outcome="passed"), None
        detail = _explain_failure(tree, evaluator)
    except NoValueError as error:
        return CheckResult(check=check, outcome="skipped", detail=f"{error} has no value"), None
    except DoubtfulValueError as error:
        detail = " is ".join(error.args)
        return CheckResult(check=check, outcome="skipped", detail=detail), CHECK_SKIPPED
    except (ArithmeticError, TypeError, ValueError) as error:
        detail = f"could not be worked out ({describe_error(error)})"
    return CheckResult(check=check, outcome="failed", detail=detail), CHECK_FAILED


def describe_error(error: Exception) -> str:
    """The errors of decimal arithmetic have a name and no text."""
    return type(error).__name__ if isinstance(error, ArithmeticError) else str(error)[:200]


def _explain_failure(tree: ast.expr, evaluator: Evaluator) -> str:
    if rows := _false_rows(tree, evaluator):
        more = f" and {len(rows) - MAX_ROWS_NAMED} more" if rows[MAX_ROWS_NAMED:] else ""
        return f"is false for {', '.join(rows[:MAX_ROWS_NAMED])}{more}"
    if not isinstance(tree, ast.Compare):
        return "is false"
    sides = [one for one in (tree.left, *tree.comparators) if not isinstance(one, ast.Constant)]
    shown = (f"{ast.unparse(side)} is {evaluator.evaluate(side)}" for side in sides)
    return ", ".join(shown)[:500] or "is false"


def _false_rows(tree: ast.expr, evaluator: Evaluator) -> list[str]:
    """Of alternatives, such as a balance that runs up or down the page, the nearest is meant."""
    match tree:
        case ast.Call(ast.Name("all"), [loop]) if isinstance(loop, Comprehension):
            try:
                return evaluator.false_rows(loop)
            except (NoValueError, DoubtfulValueError, ArithmeticError, TypeError, ValueError):
                return []
        case ast.BoolOp(kind, operands):
            each = [rows for one in operands if (rows := _false_rows(one, evaluator))]
            if isinstance(kind, ast.Or):
                return min(each, key=len, default=[])
            return list(dict.fromkeys(row for rows in each for row in rows))
    return []
