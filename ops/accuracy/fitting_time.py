"""Times fitting beyond prefill: python -m ops.accuracy.fitting_time DATA CACHE [CORPUS]

No corpus has 600 documents, so the larger run takes its 60 ten times, as different texts.
"""

import resource
import time
from dataclasses import replace

from app.extraction.heads.fitting import fit_heads
from ops.accuracy.cache import argument_parser, open_cached
from ops.accuracy.corpora import load_corpus
from ops.accuracy.readers import Readers


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("corpus", nargs="?", default="trials")
    given = parser.parse_args()

    corpus = load_corpus(given.data, given.corpus)
    with open_cached(given) as engine:
        sixty = Readers(corpus, engine).reviewed(corpus.training[:60])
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
