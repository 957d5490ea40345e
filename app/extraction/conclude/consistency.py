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
    named = {
        spec.name: [check for check in failed if re.search(rf"\b{re.escape(spec.name)}\b", check)]
        for spec in extractor.fields
    }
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
    first = field.ranking[0].model_copy(update={"rules": (*field.ranking[0].rules, rule)})
    # A list is no surer than its least sure cell.
    confidence = min(share, field.confidence or 1)
    update = {
        "decided_by": "rule",
        "confidence": confidence,
        "ranking": (first, *field.ranking[1:]),
    }
    return field.model_copy(update=update)
