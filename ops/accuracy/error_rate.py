"""Counts how often a calibrated threshold lets more errors through than its `max_error`.

Run as `python -m ops.accuracy.error_rate DATA CACHE [CORPUS...]`. The heads' cross-validated
answers on a corpus are the population, whose error at any threshold is known exactly. Each
resampling draws reviewed documents from it, and finds a threshold from those alone.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from app.extraction.calibrate.thresholds import (
    HELD,
    THRESHOLDS,
    Answer,
    ReviewedAnswers,
    find_thresholds,
)
from app.extraction.heads.fitting import fit_heads
from ops.accuracy.cache import CachingEngine, argument_parser, open_cached
from ops.accuracy.corpora import Corpus, load_corpus
from ops.accuracy.readers import Readers

RESAMPLINGS = 200
POPULATION = 60
REVIEWED = 300
MAX_ERRORS = (0.05, 0.1, 0.2)
COLUMNS = "corpus", "max_error", "threshold found", "accepted", "exceeded", "exceeded with no bound"


def cross_validate(corpus: Corpus, engine: CachingEngine) -> list[ReviewedAnswers]:
    documents = Readers(corpus, engine).reviewed(corpus.training[:POPULATION])
    answers: dict[str, dict[str, Answer]] = defaultdict(dict)
    for name, fitted in fit_heads(corpus.extractor, documents).items():
        for one in fitted.answers:
            answers[one.document_id][name] = Answer(HELD if one.held else one.confidence, one.right)
    return [ReviewedAnswers(each) for each in answers.values()]


def resample(corpus: Corpus, population: Sequence[ReviewedAnswers], max_error: float) -> list[str]:
    names = {name for each in population for name in each.answers}
    extractor = corpus.extractor.only(names).model_copy(update={"max_error": max_error})
    truth = {at: _acceptance(population, at) for at in THRESHOLDS}
    rng, calibrated, observed = random.Random(0), [], []
    for _ in range(RESAMPLINGS):
        reviewed = rng.choices(population, k=REVIEWED)
        if (threshold := find_thresholds(extractor, reviewed).bounds[0].threshold) is not None:
            calibrated.append(truth[threshold])
        # For comparison, the lowest threshold at which the sample's own error is low enough.
        fitting = (at for at in reversed(THRESHOLDS) if _acceptance(reviewed, at)[1] <= max_error)
        observed.append(truth[next(fitting, THRESHOLDS[0])])
    accepted = f"{fmean(share for share, _ in calibrated):.0%}" if calibrated else ""
    exceeded = (sum(error > max_error for _, error in each) for each in (calibrated, observed))
    return [corpus.name, f"{max_error:g}", str(len(calibrated)), accepted, *map(str, exceeded)]


def _acceptance(documents: Sequence[ReviewedAnswers], threshold: float) -> tuple[float, float]:
    """The share of values that a threshold accepts, and the share of those that are wrong."""
    answers = [answer for each in documents for answer in each.answers.values()]
    accepted = [answer.right for answer in answers if answer.confidence >= threshold]
    return len(accepted) / len(answers), accepted.count(False) / max(1, len(accepted))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("corpora", nargs="*", default=["cord", "trials", "receipt"])
    given = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|")
    with open_cached(given) as engine:
        for name in given.corpora:
            corpus = load_corpus(given.data, name)
            population = cross_validate(corpus, engine)
            for max_error in MAX_ERRORS:
                print("|", " | ".join(resample(corpus, population, max_error)), "|", flush=True)


if __name__ == "__main__":
    main()
