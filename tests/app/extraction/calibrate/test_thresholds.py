import random
from collections import Counter

import pytest

from app.extraction.calibrate.acceptance import flag_uncalibrated
from app.extraction.calibrate.thresholds import HELD, Answer, ReviewedAnswers, find_thresholds
from app.extraction.definition import parse_extractor
from app.state.learning.held_out import review_weights
from ledger.format.fields import Field, Findings, StageAnswer

FIELDS = "abcd"
RESAMPLINGS = 200


def extractor(max_error=0.1, a="text"):
    source = f"{{name: x, max_error: {max_error}, fields: {{a: {a}, b: text, c: text, d: text}}}}"
    return parse_extractor(source.encode(), "x.yaml")


def document(confidence=0.95, wrong="", fields=FIELDS):
    return ReviewedAnswers({name: Answer(confidence, name not in wrong) for name in fields})


def true_error(population, threshold):
    answers = (answer for each in population for answer in each.answers.values())
    accepted = [answer.right for answer in answers if answer.confidence >= threshold]
    return accepted.count(False) / len(accepted)


def count_exceeded(population, draw, max_error):
    """How many resamplings gave a threshold, and how many of those let too much through."""
    stated = extractor(max_error)
    found = Counter(find_thresholds(stated, draw()).bounds[0].threshold for _ in range(RESAMPLINGS))
    del found[None]
    exceeded = sum(n for at, n in found.items() if true_error(population, at) > max_error)
    return found.total(), exceeded


def test_max_error_is_exceeded_no_more_often_than_its_confidence_allows():
    """The answers are overconfident, and one document in 25 is confidently wrong throughout."""
    rng = random.Random(0)

    def simulated():
        is_misread = rng.random() < 0.04
        confidences = {name: 1 - rng.random() ** 4 for name in FIELDS}
        return ReviewedAnswers(
            {n: Answer(c, not is_misread and rng.random() < c**1.5) for n, c in confidences.items()}
        )

    population = [simulated() for _ in range(5000)]
    found, exceeded = count_exceeded(population, lambda: rng.choices(population, k=200), 0.13)
    assert true_error(population, 0) > 0.25
    assert found > RESAMPLINGS / 2 and exceeded <= 0.05 * RESAMPLINGS


def test_reviews_that_lean_towards_flagged_documents_do_not_hide_confident_errors():
    """Flagged documents are right where confident. A fifth of the accepted values are wrong."""
    flagged = [ReviewedAnswers(document().answers | {"d": Answer(HELD, False)})] * 300
    accepted = [document(wrong="ab")] * 12 + [document()] * 18
    weights = review_weights(Counter(flagged=300, drawn=30), Counter(accepted=570, unsorted=50))
    weighted = [each._replace(weight=weights["flagged"]) for each in flagged] + accepted

    assert weights["drawn"] == 1 and weights["flagged"] == pytest.approx(0.05)
    assert find_thresholds(extractor(), flagged + accepted).bounds[0].threshold is not None
    assert find_thresholds(extractor(), weighted).bounds[0].threshold is None


def test_the_threshold_stops_above_the_answers_that_would_break_the_bound():
    documents = [document(0.95)] * 80 + [document(0.62, wrong="abc")] * 30
    [bound] = find_thresholds(extractor(), documents).bounds
    assert (bound.threshold, bound.values, bound.accepted, bound.wrong) == (0.65, 440, 320, 0)


@pytest.mark.parametrize("seen", [0, 10])
def test_with_too_few_reviews_it_says_how_many_more_suffice(seen):
    def bound(number):
        return find_thresholds(extractor(), [document()] * number).bounds[0]

    more = bound(seen).reviews_needed
    assert bound(seen + more - 1).threshold is None and bound(seen + more).threshold == 0


def test_a_bound_that_the_answers_cannot_meet_asks_for_no_more_reviews():
    [bound] = find_thresholds(extractor(), [document(wrong="a")] * 100).bounds
    assert (bound.threshold, bound.reviews_needed) == (None, None)


def test_a_field_is_bounded_alone_if_it_says_so_or_is_seldom_reviewed():
    documents = [document(wrong="a", fields="abc")] * 100
    bounds = find_thresholds(extractor(a="{type: text, max_error: 0.2}"), documents).bounds
    assert {each.fields: each.threshold for each in bounds} == {
        ("b", "c"): 0,
        ("d",): None,
        ("a",): None,
    }


def test_values_below_a_fields_own_threshold_are_not_counted_as_accepted():
    stated = extractor(a="{type: text, review_below: 0.99}")
    [bound] = find_thresholds(stated, [document(wrong="a")] * 100).bounds
    assert (bound.accepted, bound.wrong) == (300, 0)


@pytest.mark.parametrize(("decider", "codes"), [("model", []), ("rule", ["check_overruled"])])
def test_a_heads_threshold_does_not_cover_a_value_that_a_check_put_in_its_place(decider, codes):
    plain = Field(status="found", value="x", confidence=0.95, decided_by="model")
    stages = (StageAnswer(stage="head", answer=plain, chosen=True, agrees=True),)
    fields = dict.fromkeys(FIELDS, plain)
    fields["a"] = plain.model_copy(update={"stages": stages, "decided_by": decider})
    calibration = find_thresholds(extractor(), [document()] * 100)
    flagged = flag_uncalibrated(extractor(), Findings(fields=fields), calibration)
    assert [reason.code for reason in flagged.reasons] == codes
