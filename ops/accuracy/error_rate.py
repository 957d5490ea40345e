"""Counts how often a calibrated threshold lets more errors through than its `max_error`.

Run as `python -m ops.accuracy.error_rate DATA CACHE [CORPUS...]`. The heads' cross-validated
answers on a corpus are the population, whose error at any threshold is known exactly. Each
resampling draws reviewed documents from it, and finds a threshold from those alone.
"""

import argparse
import asyncio
import contextlib
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from app.extraction.calibrate.thresholds import (
    HELD,
    THRESHOLDS,
    Answer,
    ReviewedAnswers,
    find_thresholds,
)
from app.extraction.evaluate.scoring import labelled_fields
from app.extraction.heads.calls import encode, plan_call
from app.extraction.heads.fitting import ReviewedDocument, fit_heads
from app.reading.result import Reading
from inference.exact.engine import ExactEngine
from inference.loading import EngineOptions, open_engine
from ops.accuracy.cache import CachingEngine
from ops.accuracy.corpora import Corpus, load_corpus

RESAMPLINGS = 200
POPULATION = 60
REVIEWED = 300
MAX_ERRORS = (0.05, 0.1, 0.2)
COLUMNS = "corpus", "max_error", "threshold found", "accepted", "exceeded", "exceeded with no bound"


async def cross_validate(corpus: Corpus, engine: CachingEngine) -> list[ReviewedAnswers]:
    documents = []
    for line in corpus.training[:POPULATION]:
        reading = Reading(text=line["text"], media_type="text/plain", reader="labels")
        call = plan_call(corpus.extractor, reading.text, corpus.locale, engine)
        fields = labelled_fields(corpus.extractor, reading, corpus.locale, line["gold"])
        documents.append(
            ReviewedDocument(line["id"], await encode(call, reading.text, engine), fields)
        )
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of the public corpora.")
    parser.add_argument("cache", type=Path, help="Where hidden states are kept between runs.")
    parser.add_argument("corpora", nargs="*", default=["cord", "trials", "receipt"])
    parser.add_argument("--model", default=EngineOptions().model)
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|")
    with contextlib.closing(open_engine(EngineOptions(model=arguments.model))) as engine:
        assert isinstance(engine, ExactEngine)
        for name in arguments.corpora:
            corpus = load_corpus(arguments.data, name)
            population = asyncio.run(cross_validate(corpus, CachingEngine(engine, arguments.cache)))
            for max_error in MAX_ERRORS:
                print("|", " | ".join(resample(corpus, population, max_error)), "|", flush=True)


if __name__ == "__main__":
    main()
