"""Times fitting beyond prefill: python -m ops.accuracy.fitting_time DATA CACHE [CORPUS]

No corpus has 600 documents, so the larger run takes its 60 ten times, as different texts.
"""

import argparse
import contextlib
import resource
import time
from dataclasses import replace
from pathlib import Path

from app.extraction.heads.fitting import fit_heads
from inference.exact.engine import ExactEngine
from inference.loading import EngineOptions, open_engine
from ops.accuracy.cache import CachingEngine
from ops.accuracy.corpora import load_corpus
from ops.accuracy.readers import Readers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("corpus", nargs="?", default="trials")
    given = parser.parse_args()

    corpus = load_corpus(given.data, given.corpus)
    with contextlib.closing(open_engine(EngineOptions())) as exact:
        assert isinstance(exact, ExactEngine)
        sixty = Readers(corpus, CachingEngine(exact, given.cache)).reviewed(corpus.training[:60])
    for copies in (1, 10):
        documents = [
            one._replace(encoded=replace(one.encoded, text=one.encoded.text + " " * copy))
            for copy in range(copies)
            for one in sixty
        ]
        started = time.process_time()
        heads = fit_heads(corpus.extractor, documents)
        seconds = time.process_time() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(
            f"{len(documents)} documents, {len(heads)} fields: {seconds:.1f} s, {peak} MB at most"
        )


if __name__ == "__main__":
    main()
