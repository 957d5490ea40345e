"""Prints the tables of docs/accuracy.md: python -m ops.accuracy DATA CACHE [CORPUS ...]"""

import argparse
import contextlib
import sys
from pathlib import Path

from inference.exact.engine import ExactEngine
from inference.loading import DEFAULT_MODEL, EngineOptions, open_engine
from ops.accuracy import figures
from ops.accuracy.cache import CachingEngine
from ops.accuracy.corpora import BUILT_INS, KINDS, Corpus, load_corpus
from ops.accuracy.readers import Readers, Run

NO_MODEL = "no model"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public documents")
    parser.add_argument("cache", type=Path, help="where answers and hidden states are kept")
    parser.add_argument("corpora", nargs="*", default=[*KINDS, *BUILT_INS])
    parser.add_argument("--labelled", type=int, nargs="+", default=[0, 5, 20, 60, 300])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    given = parser.parse_args()

    # One thread, since a waiting thread spins and would count as CPU time.
    with contextlib.closing(open_engine(EngineOptions(model=given.model, threads=1))) as exact:
        assert isinstance(exact, ExactEngine)
        engine = CachingEngine(exact, given.cache)
        corpora = (load_corpus(given.data, name) for name in given.corpora)
        results = {one.name: measure(one, engine, given.labelled) for one in corpora}
    columns = [NO_MODEL, *(f"{count} labelled" for count in given.labelled)]
    learnable = [name for name, split in KINDS.items() if split.num_training]
    for table in (figures.accuracy_table, figures.acceptance_table, figures.seconds_table):
        print(table(results, columns, learnable), end="\n\n")
    print(figures.fields_table(results))


def measure(corpus: Corpus, engine: CachingEngine, counts: list[int]) -> dict[str, Run]:
    readers = Readers(corpus, engine)
    runs = {NO_MODEL: readers.by_rules()}
    for count in counts:
        # A corpus with fewer than 60 to learn from gives all that it has.
        if count == 0 or (corpus.training and count <= max(60, len(corpus.training))):
            print(f"{corpus.name} with {count} labelled", file=sys.stderr)
            runs[f"{count} labelled"] = (
                readers.by_heads(count) if count else readers.by_generation()
            )
    return runs


if __name__ == "__main__":
    main()
