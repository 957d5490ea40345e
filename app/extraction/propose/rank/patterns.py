"""Proposes the texts that match a field's pattern, and ranks down what breaks a constraint."""

import re
from collections.abc import Sequence

from app.extraction.spec.constraints import unmet_by_value
from app.extraction.spec.extractor import FieldSpec
from app.extraction.spec.patterns import matches_pattern
from app.extraction.text.spans import TextSpan, collapse_whitespace, lines
from app.extraction.values.typed_text import Candidate
from ledger.format.fields import RuleEffect

# Log-odds. A document can truly state a number that is out of bounds, and that must reach a person
# rather than give way to another number. So a bound settles only a close choice.
UNMATCHED, OUT_OF_BOUNDS = -8.0, -4.0
MAX_WORDS = 6
# A pattern that more texts match does not tell where the value is.
MAX_MATCHES = 50

_WORD = re.compile(r"[^\s(\[“\"](?:\S*[^\s.,;:)\]”\"])?")


def pattern_matches(text: str, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """The runs of words that match, without those that hold a shorter one."""
    found: list[TextSpan] = []
    for line in (line for span in spans for line in lines(text, span) if spec.pattern):
        words = [word.span() for word in _WORD.finditer(text, *line)]
        for last, (_, end) in enumerate(words):
            runs = (
                TextSpan(start, end)
                for start, _ in words[max(0, last + 1 - MAX_WORDS) : last + 1][::-1]
            )
            run = next((one for one in runs if _matches(spec, one.of(text))), None)
            if run and not (found and run.contains(found[-1])):
                found.append(run)
            if len(found) > MAX_MATCHES:
                return []
    return found


def constraint_effects(spec: FieldSpec, candidate: Candidate) -> list[RuleEffect]:
    unmet = [unmet_by_value(spec, value) for value in candidate.values]
    if not unmet or not all(unmet):
        return []
    points = UNMATCHED if spec.pattern else OUT_OF_BOUNDS
    return [RuleEffect(rule="constraint", points=points, detail=f"the value must {unmet[0]}")]


def _matches(spec: FieldSpec, quote: str) -> bool:
    return matches_pattern(spec.pattern or "", collapse_whitespace(quote))
