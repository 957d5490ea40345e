"""Sums up runs, with bootstrap intervals, as Markdown tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from app.extraction.evaluate.scoring import Outcome, score
from ops.accuracy.readers import Run

RESAMPLINGS = 2000

Results = Mapping[str, Mapping[str, Run]]
"""By corpus, and then by column."""
Means = Sequence[Sequence[str]]
"""The groups of corpora that each get a row for their mean."""


def accuracy_table(results: Results, columns: Sequence[str], means: Means) -> str:
    def cell(runs: Sequence[Run]) -> str:
        chance = np.random.default_rng(0)
        low, high = np.percentile(np.mean([_resample(run, chance) for run in runs], 0), [2.5, 97.5])
        right = fmean(score(outcomes_of(run)).accuracy for run in runs)
        return f"**{100 * right:.0f}** ({100 * low:.0f}–{100 * high:.0f})"

    return _table("fields right, %", columns, _rows(results, columns, means, cell))


def acceptance_table(results: Results, columns: Sequence[str], means: Means) -> str:
    def cell(runs: Sequence[Run]) -> str:
        outcomes = [outcomes_of(run) for run in runs]
        accepted = fmean(fmean(not one.review for one in each) for each in outcomes)
        wrong = fmean(fmean(not (one.review or one.right) for one in each) for each in outcomes)
        return f"{100 * accepted:.0f} / {100 * wrong / accepted:.1f}" if accepted else "0"

    return _table("accepted / of those wrong, %", columns, _rows(results, columns, means, cell))


def seconds_table(results: Results, columns: Sequence[str], means: Means) -> str:
    def cell(runs: Sequence[Run]) -> str:
        return f"{fmean(fmean(run.seconds) for run in runs):.2f}"

    return _table("CPU seconds a document", columns, _rows(results, columns, means, cell))


def fields_table(results: Results) -> str:
    rows = []
    for name, runs in results.items():
        for column, run in runs.items():
            outcomes = outcomes_of(run)
            by_field = (
                f"{field} {100 * fmean(one.right for one in outcomes if one.field == field):.0f}"
                for field in dict.fromkeys(one.field for one in outcomes)
            )
            overall = score(outcomes)
            figures = [str(len(run.outcomes)), f"{100 * overall.accuracy:.1f}", f"{overall.f1:.3f}"]
            rows.append([f"`{name}`, {column}", *figures, ", ".join(by_field)])
    return _table("", ["documents", "right, %", "F1", "by field, %"], rows)


def _rows(
    results: Results, columns: Sequence[str], means: Means, cell: Callable[[list[Run]], str]
) -> Iterator[list[str]]:
    groups = {f"`{name}`": [name] for name in results}
    for group in means:
        if len(averaged := [name for name in results if name in group]) > 1:
            groups[f"mean of {', '.join(averaged)}"] = averaged
    for title, names in groups.items():
        runs = [[results[n][column] for n in names if column in results[n]] for column in columns]
        yield [title, *(cell(each) if len(each) == len(names) else "" for each in runs)]


def outcomes_of(run: Run) -> list[Outcome]:
    return [outcome for document in run.outcomes.values() for outcome in document]


def _resample(run: Run, chance: np.random.Generator) -> NDArray[np.float64]:
    """Accuracy when documents are drawn again. One document's fields go wrong together."""
    counts = np.array([(sum(o.right for o in own), len(own)) for own in run.outcomes.values()])
    sums = counts[chance.integers(len(counts), size=(RESAMPLINGS, len(counts)))].sum(1)
    shares: NDArray[np.float64] = sums[:, 0] / sums[:, 1]
    return shares


def _table(corner: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[corner, *columns], ["---"] * (1 + len(columns)), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
