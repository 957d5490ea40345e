"""Decides a document's kind: by the descriptions, and by reviewed documents if there are any."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from app.extraction.spec.extractor import Extractor
from app.intake.kinds import Kind, match_kind
from app.intake.vocabulary import Vocabularies
from app.reading.result import Reading
from ledger.format.fields import Decider

if TYPE_CHECKING:
    from app.intake.kind_head import KindScores

# What the model's name for a document adds to the points of the kind that it fits.
NAME_POINTS = 2.0
# The points that shared words must give where the name fits no kind: if the extractor's file at
# least has the name's words, and if it does not.
RELATED_POINTS = 2.5
UNRELATED_POINTS = 5.5
# A document's similarity to a kind, as a share of what is usual among that kind's examples.
SURE_SHARE = 0.7
LIKELY_SHARE = 0.4


class Decision(NamedTuple):
    extractor: str | None
    reason: str
    decided_by: Decider = "model"
    is_doubtful: bool = False


def decide_without_model(reading: Reading, extractors: Sequence[Extractor]) -> Decision | None:
    if not reading.text.strip():
        return Decision(None, "None of its pages could be read.", "rule")
    with_terms = [each.name for each in extractors if any(spec.term for spec in each.fields)]
    if reading.e_invoice and len(with_terms) == 1:
        return Decision(with_terms[0], "It holds an e-invoice.", "document")
    return None


def decide_by_head(scores: "KindScores", offered: Collection[str]) -> Decision | None:
    """None if the model must name the document: it may be of a kind that the head never saw."""
    knows_all = {each.extractor for each in scores.scores} >= set(offered)
    return _by_head(scores) if knows_all and _share(scores) >= SURE_SHARE else None


def decide(
    extractors: Sequence[Extractor], text: str, name: str, scores: "KindScores | None"
) -> Decision:
    """`name` is what the model called the document."""
    described = _by_description(extractors, text, name)
    if scores is None or _share(scores) < LIKELY_SHARE:
        return described
    head, is_sure = _by_head(scores), _share(scores) >= SURE_SHARE
    both = f"{head.reason} {described.reason}"
    if described.extractor == head.extractor:
        return Decision(head.extractor, both)
    is_known = any(each.extractor == described.extractor for each in scores.scores)
    if is_known or (is_sure and (described.is_doubtful or not described.extractor)):
        return Decision(head.extractor, both, is_doubtful=not is_sure)
    return described._replace(reason=both, is_doubtful=described.is_doubtful or is_sure)


def _by_description(extractors: Sequence[Extractor], text: str, name: str) -> Decision:
    vocabularies = Vocabularies(extractors)
    points, named = vocabularies.points(text), match_kind(list(map(Kind.of, extractors)), name)
    ranked = sorted(points, key=lambda each: -points[each] - NAME_POINTS * (each == named))
    best = ranked[0]
    reason = (
        f"The model called it “{name}”, which fits {named or 'no single description'}. Points for "
        f"words shared with each extractor: {', '.join(f'{x} {points[x]:g}' for x in ranked[:3])}."
    )
    if best == named:
        return Decision(best, reason, is_doubtful=points[best] < max(points.values()))
    least = RELATED_POINTS if named or vocabularies.relates(best, name) else UNRELATED_POINTS
    if points[best] >= least:
        return Decision(best, reason, "rule", is_doubtful=True)
    return Decision(None, reason)


def _by_head(scores: "KindScores") -> Decision:
    best = scores.scores[0]
    return Decision(
        best.extractor,
        f"A head found it most like the reviewed documents of {best.extractor}: "
        f"{best.similarity:.2f}, where {best.usual:.2f} is usual among them.",
    )


def _share(scores: "KindScores") -> float:
    best = scores.scores[0]
    return best.similarity / best.usual if best.usual > 0 else 0
