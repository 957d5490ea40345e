"""Prefers, among the leading readings, the one in which the extractor's checks hold."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, islice, product

from app.extraction.conclude.quotes import absent_field
from app.extraction.rows.fields import cell_field
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import CheckResult, Field, RuleEffect, ScoredCandidate

# How much likelier a check is to hold on the right reading than on a wrong one.
CHECK_ODDS = 50
# A document's own arithmetic may be wrong. A reading less likely than this must not hide that.
MIN_SCORE = 1 / CHECK_ODDS
MAX_CHANGES = 2
MAX_TRIALS = 100

_NUMBER = re.compile(r"-?[\d.]+")
# A bound such as `total > 0` says what is wanted, and nothing of what is printed.
_EQUATION = re.compile(r"==|^abs\(.+ - .+\) <")

RunChecks = Callable[[Mapping[str, Field]], Sequence[CheckResult]]


def prefer_consistent(
    extractor: Extractor,
    reading: Reading,
    document: TypedText,
    fields: Mapping[str, Field],
    lists: Mapping[str, Sequence[Field]],
    run: RunChecks,
) -> dict[str, Field]:
    """Changes the fewest fields that make every failed check hold, if one way of that is likeliest.

    `lists` has the other leading readings of each list. A single value's are in its ranking.
    """
    before = run(fields)
    failed = [one.check for one in before if one.outcome == "failed"]
    named = {spec.name: _naming(spec.name, failed) for spec in extractor.fields}
    rivals = {
        spec.name: [
            one
            for one in lists.get(spec.name) or _rivals(reading, document, spec, fields[spec.name])
            if _score(one) >= MIN_SCORE
        ]
        for spec in extractor.fields
        if named[spec.name]
    }

    def holds(change: Mapping[str, Field]) -> bool:
        outcomes = zip(before, run({**fields, **change}), strict=True)
        return all(new.outcome in ("passed", *_kept(old)) for old, new in outcomes)

    for count in range(1, MAX_CHANGES + 1):
        if changes := list(filter(holds, islice(_changes(rivals, count), MAX_TRIALS))):
            odds = [CHECK_ODDS * _likelihood(change, fields) for change in changes]
            best = max(range(len(changes)), key=odds.__getitem__)
            # The first reading keeps its own odds, since the document may be what is wrong.
            share = round(odds[best] / (1 + sum(odds)), 4)
            if share <= 0.5:
                break
            chosen = {n: _credited(f, named[n][0], share) for n, f in changes[best].items()}
            return {**fields, **chosen}
    return dict(fields)


def settle_ambiguous(fields: Mapping[str, Field], run: RunChecks) -> dict[str, Field]:
    """Gives ambiguous numbers, such as `70.00 CR`, the only values that solve the equations."""
    numbers = {
        name: field.candidates
        for name, field in fields.items()
        if field.status == "ambiguous" and all(map(_NUMBER.fullmatch, field.candidates))
    }
    before = run(fields) if numbers else ()
    equations = [one.check for one in before if _EQUATION.search(one.check)]
    named = {name: found for name in numbers if (found := _naming(name, equations))}
    if not named or math.prod(len(numbers[name]) for name in named) > MAX_TRIALS:
        return dict(fields)
    solutions = []
    for values in product(*(numbers[name] for name in named)):
        change = {
            name: fields[name].model_copy(
                update={"status": "found", "value": one, "candidates": ()}
            )
            for name, one in zip(named, values, strict=True)
        }
        outcomes = {one.check: one.outcome for one in run({**fields, **change})}
        seen = [{outcomes[check] for check in checks} - {"skipped"} for checks in named.values()]
        if all(one == {"passed"} for one in seen):
            solutions.append(change)
    if len(solutions) != 1:
        return dict(fields)
    return {**fields, **{n: _credited(f, named[n][0], 1) for n, f in solutions[0].items()}}


def _naming(name: str, checks: Sequence[str]) -> list[str]:
    return [check for check in checks if re.search(rf"\b{re.escape(name)}\b", check)]


def _kept(result: CheckResult) -> tuple[str, ...]:
    return ("skipped",) if result.outcome == "skipped" else ()


def _changes(rivals: Mapping[str, Sequence[Field]], count: int) -> Iterator[dict[str, Field]]:
    for names in combinations([name for name in rivals if rivals[name]], count):
        for chosen in product(*(rivals[name] for name in names)):
            yield dict(zip(names, chosen, strict=True))


def _score(field: Field) -> float:
    return (field.ranking[0].score or 0) if field.ranking else 0


def _likelihood(change: Mapping[str, Field], fields: Mapping[str, Field]) -> float:
    """Against that of the first reading."""
    return math.prod(
        _score(one) / max(_score(fields[name]), MIN_SCORE) for name, one in change.items()
    )


def _rivals(
    reading: Reading, document: TypedText, spec: FieldSpec, field: Field
) -> Iterator[Field]:
    if not spec.typed or field.decided_by not in ("model", "rule"):
        return
    for scored in field.ranking[1:]:
        if rival := _read(reading, document, spec, scored):
            ranking = (scored, *(one for one in field.ranking if one is not scored))
            yield rival.model_copy(update={"ranking": ranking, "stages": field.stages})


def _read(
    reading: Reading, document: TypedText, spec: FieldSpec, scored: ScoredCandidate
) -> Field | None:
    if scored.start is None or scored.end is None:
        return None if spec.required else absent_field(reading)
    span = TextSpan(scored.start, scored.end)
    same = (one for one in document.candidates(spec.type, span) if one.span == span)
    return cell_field(reading, document, spec, found) if (found := next(same, None)) else None


def _credited(field: Field, check: str, share: float) -> Field:
    points = round(math.log(CHECK_ODDS), 2)
    rule = RuleEffect(rule="checks", points=points, detail=f"with it, `{check}` holds")
    first = field.ranking[0] if field.ranking else ScoredCandidate(value=field.quote)
    first = first.model_copy(update={"rules": (*first.rules, rule)})
    # A list is no surer than its least sure cell.
    confidence = min(share, field.confidence or 1)
    update = {
        "decided_by": "rule",
        "confidence": confidence,
        "ranking": (first, *field.ranking[1:]),
    }
    return field.model_copy(update=update)
