"""The lab's results, laid out for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType, group
from rich.table import Table
from rich.text import Text

from app.audit.explain.fragility import Fragility, FragilitySummary, describe_chance
from app.cli.render.conclusions import BLANK, indented, show_fragility
from app.cli.render.output import count, labelled, table, text
from inference.engine import EngineInfo
from inference.lab.noise import KNIFE_EDGE

if TYPE_CHECKING:
    from inference.lab.flips import Flips
    from inference.lab.repeat import Completion, Repeat
    from inference.lab.simulation import Simulated
    from inference.lab.survival import Survival
    from inference.lab.temperature import BackgroundTemperature

SIMULATED = ("gaps", "σ", "f(0)", "predicted", "observed", "flips", "observed / predicted")
MAX_COMPLETIONS = 10


def _facts(facts: Mapping[str, object]) -> Table:
    return labelled((label, value) for label, value in facts.items() if value)


def _stack(info: EngineInfo) -> dict[str, str]:
    return {
        "engine": f"{info.engine}, guarantee {info.guarantee}",
        "back end": info.backend,
        "model": info.model.name,
    }


@group()
def repeat(found: Repeat) -> Iterator[RenderableType]:
    cost, sums, sizes = found.cost, found.sums, found.batch_sizes
    traces = str(found.distinct_traces or "not reported")
    if found.traces_differ_at is not None:
        traces += f", differing from step {found.traces_differ_at}"
    spent = f"{cost.seconds:.1f} s"
    if cost.tokens:
        spent += f" for {count(cost.tokens, 'token')}, the other requests' included"
        if cost.cpu_seconds is not None:
            spent += f"; {1000 * cost.cpu_seconds / cost.tokens:.3g} ms of processor time each"
    yield _facts(
        {
            **_stack(found.engine),
            "runs": f"{found.runs:,}" + (f", in batches of up to {sizes[-1]}" if sizes else ""),
            "completions": found.distinct_completions,
            "logit traces": traces,
            "cost": spent,
        }
    )
    yield BLANK
    if found.bound is not None:
        yield _no_difference_note(found.bound, has_traces=bool(found.distinct_traces))
    elif found.distinct_completions == 1:
        yield text("The text held, but the logits moved: a nearer tie would flip.", "yellow")
    else:
        rows = map(_completion, found.completions[:MAX_COMPLETIONS])
        yield table(rows, "runs", "splits at", "with", "instead of", "margin")
        if rest := found.completions[MAX_COMPLETIONS:]:
            yield text(f"And {count(len(rest), 'more completion')}; --json lists all.", "dim")
    yield BLANK
    yield text(f"Why order matters: the same {sums.terms:,} float32 numbers, added up", "dim")
    orders = ("forward", "reverse", "pairwise", "exact")
    yield indented(_facts({order: f"{getattr(sums, order):.7f}" for order in orders}))


def _no_difference_note(bound: float, *, has_traces: bool) -> Text:
    seen = "Nothing differed" if has_traces else "No text differed, and no logits were reported"
    if bound == 1:
        return text(f"{seen}, but so few runs prove nothing. Ask for more with --runs.", "yellow")
    words = f"{seen}: with 95% confidence, under {100 * bound:.3g}% of runs differ."
    return text(words, "green" if has_traces else "yellow")


def _completion(completion: Completion) -> tuple[object, ...]:
    if not (split := completion.split):
        return completion.runs, text("the most common", "dim"), "", "", ""
    where = f"character {split.offset}" if split.step is None else f"step {split.step}"
    margin = "" if split.margin is None else f"{split.margin:.3g}"
    return completion.runs, where, repr(split.instead), repr(split.usual), margin


def flips(found: Flips, stacks: str) -> Table:
    noise = "unknown" if found.noise is None else f"{found.noise:.3g}"
    return _facts(
        {
            "stacks": stacks,
            "tokens": f"{found.tokens:,}",
            f"gaps under {KNIFE_EDGE:g}": f"{found.knife_edge:.1%}",
            "f(0)": f"{found.f0:.3g}",
            "noise, E|δ|": f"{noise}, at those gaps",
            "predicted": f"{found.predicted:.3g} flips a token",
            "observed": f"{found.observed:.3g}: {count(found.flips, 'flip')}",
        }
    )


def simulated(row: Simulated) -> tuple[object, ...]:
    figures = (f"{figure:.3g}" for figure in (row.sigma, row.f0, row.predicted, row.observed))
    return row.gaps, *figures, f"{row.flips:,}", f"{row.observed / row.predicted:.3f}"


def survival(found: Survival) -> Table:
    spread = f"log-normal over prompts, σ = {found.spread:g}" if found.spread else "on every prompt"
    return _facts(
        {
            "flips a token": f"{found.rate:g}, {spread}",
            f"diverged by token {found.tokens:,}": f"{found.diverged:.1%}",
            "survived": f"{found.survival:.1%}; in simulation {found.simulated:.1%}",
            "median": f"token {found.median:,}",
        }
    )


@group()
def temperature(found: BackgroundTemperature) -> Iterator[RenderableType]:
    varied = sum(share < 1 for share in found.agreement)
    yield _facts(
        {
            **_stack(found.engine),
            "reference": found.grid and f"exact, {found.reference.model.name}",
            "prompts": f"{len(found.agreement):,}, {found.runs:,} runs each; {varied:,} varied",
            "mean agreement": f"{fmean(found.agreement):.3f}",
        }
    )
    yield BLANK
    least = min((match.distance for match in found.grid), default=0)
    if found.grid:
        rows = (
            (
                f"{match.temperature:g}",
                f"{fmean(match.agreement):.3f}",
                text(f"{match.distance:.3f}", "bold" if match.distance == least else ""),
            )
            for match in found.grid
        )
        yield Group(table(rows, "temperature", "mean agreement", "distance"), BLANK)
    yield text(f"Background temperature: {found.temperature:.3g}", "bold")
    if found.grid and least in (found.grid[0].distance, found.grid[-1].distance):
        yield text("A best match lies at an end of the grid. Widen it with --grid.", "yellow")


def conclusion(found: Fragility, *, every_field: bool) -> Group:
    title = text(found.document_id, "bold") + text(f"  {found.extractor}", "dim")
    return Group(title, indented(show_fragility(found, every_field=every_field)), BLANK)


def ledger(summary: FragilitySummary) -> Group:
    if not (summary.measured or summary.unmeasured):
        return Group(text("No conclusion that rests on a model's answer was found."))
    rows = (
        (
            each.extractor,
            each.field,
            f"{each.measured:,}",
            each.knife_edges,
            f"{each.expected:.2f}" if each.measured else "unknown",
        )
        for each in summary.fields
    )
    fields = table(rows, "extractor", "field", "values", "knife-edge tokens", "expected to differ")
    unmeasured = f", and {summary.unmeasured:,} without margins" if summary.unmeasured else ""
    facts = {
        "conclusions": f"{summary.measured:,}{unmeasured}, as of position {summary.position}",
        "noise": f"{summary.noise:g} logits",
        "expected to differ": summary.measured and f"{summary.expected:.2f}",
        "chance that any does": describe_chance(summary.chance),
    }
    return Group(fields, BLANK, _facts(facts)) if summary.fields else Group(_facts(facts))
