"""Decides a document's kind: by the descriptions, and by reviewed documents if there are any."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from app.extraction.spec.extractor import Extractor
from app.intake.kinds import Kind, Name
from app.intake.vocabulary import Vocabularies, stems
from app.reading.result import Reading
from ledger.format.fields import Decider

if TYPE_CHECKING:
    from app.intake.kind_head import KindScores

# What the model's name for a document adds to the points of the kind that it fits.
NAME_POINTS = 2.0
# The points that shared words must give a kind: if a mere guess fits it, if the name says nothing
# against it, and if the model clearly named a kind that is not on offer.
FITTING_POINTS, OPEN_POINTS, CONTRARY_POINTS = 1.0, 2.0, 5.0
CLEAR_PROBABILITY = 0.2
# A kind that leads by less is doubtful.
SURE_LEAD = 1.0
# A document's similarity to a kind, as a share of what is usual among that kind's examples.
SURE_SHARE = 0.7
LIKELY_SHARE = 0.4
# The head cannot tell a kind from the best one if it has this share of that one's similarity.
CLOSE_SHARE = 0.85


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
    is_sure = _share(scores) >= SURE_SHARE and not _rivals(scores)
    return _by_head(scores) if knows_all and is_sure else None


def decide(
    extractors: Sequence[Extractor], text: str, name: Name, scores: "KindScores | None"
) -> Decision:
    described = _by_description(extractors, text, name)
    if scores is None or _share(scores) < LIKELY_SHARE:
        return described
    head, is_sure = _by_head(scores), _share(scores) >= SURE_SHARE
    both = f"{head.reason} {described.reason}"
    if described.extractor == head.extractor:
        return Decision(head.extractor, both)
    if not described.is_doubtful and described.extractor in _rivals(scores):
        return described._replace(reason=both, is_doubtful=True)
    is_known = any(each.extractor == described.extractor for each in scores.scores)
    if is_known or (is_sure and (described.is_doubtful or not described.extractor)):
        return Decision(head.extractor, both, is_doubtful=not is_sure or bool(_rivals(scores)))
    return described._replace(reason=both, is_doubtful=described.is_doubtful or is_sure)


def _by_description(extractors: Sequence[Extractor], text: str, name: Name) -> Decision:
    points = Vocabularies(extractors).points(text)
    fitting = [each.name for each in extractors if Kind.of(each).fits(name.text)]
    totals = {kind: points[kind] + NAME_POINTS * (kind in fitting) for kind in points}
    best, *others = sorted(totals, key=lambda kind: -totals[kind])
    shared = ", ".join(f"{kind} {points[kind]:g}" for kind in (best, *others[:2]))
    fit = " and ".join(fitting) or "no description"
    reason = f"The model called it “{name.text}”, which fits {fit}. Shared words score {shared}."
    is_clear = bool(stems(name.text)) and name.probability > CLEAR_PROBABILITY
    if best in fitting:
        least = 0 if is_clear else FITTING_POINTS
    else:
        least = CONTRARY_POINTS if is_clear and not fitting else OPEN_POINTS
    if points[best] < least:
        return Decision(None, reason)
    is_close = any(totals[best] - totals[kind] < SURE_LEAD for kind in others)
    if best in fitting:
        return Decision(best, reason, "model" if fitting == [best] else "rule", is_close)
    return Decision(best, reason, "rule", is_close or is_clear or points[best] < CONTRARY_POINTS)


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


def _rivals(scores: "KindScores") -> list[str]:
    best, *others = scores.scores
    return [each.extractor for each in others if each.similarity >= CLOSE_SHARE * best.similarity]
