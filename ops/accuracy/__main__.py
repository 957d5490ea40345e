"""Prints the tables of docs/accuracy.md: python -m ops.accuracy DATA CACHE [CORPUS ...]"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from ops.accuracy import figures
from ops.accuracy.cache import CachingEngine, argument_parser, open_cached
from ops.accuracy.corpora import BUILT_INS, KINDS, Corpus, load_corpus
from ops.accuracy.readers import Readers, Run

NO_MODEL = "no model"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("corpora", nargs="*", default=[*KINDS, *BUILT_INS])
    parser.add_argument("--labelled", type=int, nargs="+", default=[0, 5, 20, 60, 300])
    parser.add_argument("--outcomes", type=Path, help="a file for each answer, as JSON lines")
    given = parser.parse_args()

    with open_cached(given) as engine:
        corpora = (load_corpus(given.data, name) for name in given.corpora)
        results = {one.name: measure(one, engine, given.labelled) for one in corpora}
    columns = [NO_MODEL, *(f"{count} labelled" for count in given.labelled)]
    learnable = [name for name, split in KINDS.items() if split.num_training]
    for table in (figures.accuracy_table, figures.acceptance_table, figures.seconds_table):
        print(table(results, columns, [learnable, list(KINDS)]), end="\n\n")
    print(figures.fields_table(results))
    if given.outcomes:
        given.outcomes.write_text("".join(outcome_lines(results)))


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


def outcome_lines(results: figures.Results) -> Iterator[str]:
    for name, runs in results.items():
        for column, run in runs.items():
            for outcome in figures.outcomes_of(run):
                yield json.dumps({"corpus": name, "column": column, **outcome.model_dump()}) + "\n"


if __name__ == "__main__":
    main()
