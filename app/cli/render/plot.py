"""The SVG plots of `eval` and the lab."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from app.cli.render.chart import BLUE, GREEN, INK, ORANGE, Axis, Chart, ticks_to
from app.extraction.evaluate.scoring import Summary
from inference.lab.noise import KNIFE_EDGE

if TYPE_CHECKING:
    from inference.lab.flips import Flips
    from inference.lab.simulation import Simulated
    from inference.lab.survival import Survival
    from inference.lab.temperature import BackgroundTemperature

COLOURS = (BLUE, ORANGE, GREEN)


def plot_acceptance(summary: Summary) -> str:
    wanted, now = summary.wanted_error_rate, summary.accepted
    rates = [point.error_rate for point in summary.curve]
    ceiling = math.ceil(max([*rates, wanted, 0.01]) * 20) / 20
    chart = Chart(
        Axis("Share of fields accepted", ticks_to(1), ".0%"),
        Axis("Wrong among accepted fields", ticks_to(ceiling), ".0%"),
    )
    chart.line([(0, wanted), (1, wanted)], ORANGE, dashed=True)
    chart.label((0, wanted), "wanted")
    chart.line((point.share_accepted, point.error_rate) for point in summary.curve)
    chart.dots([(now.share_accepted, now.error_rate)], radius=5)
    stated = summary.max_error and f"max_error {summary.max_error:g}"
    setting = stated or f"review_below {now.threshold:g}"
    chart.label((now.share_accepted, now.error_rate), setting, "end")
    return chart.svg()


def plot_gaps(found: Flips) -> str:
    chart = Chart(
        Axis("Gap between the two best logits", ticks_to(len(found.density) * KNIFE_EDGE)),
        Axis("Density of gaps", ticks_to(max(*found.density, 0.1))),
    )
    for index, height in enumerate(found.density):
        chart.bar(index * KNIFE_EDGE, (index + 1) * KNIFE_EDGE, height, BLUE if index else ORANGE)
    chart.key(f"f(0) = {found.f0:.2f}", ORANGE)
    chart.key(f"predicted: {found.predicted:.3g} flips a token")
    chart.key(f"observed: {found.observed:.3g} flips a token")
    return chart.svg()


def plot_simulation(rows: Sequence[Simulated]) -> str:
    sigmas = sorted({row.sigma for row in rows})
    chart = Chart(
        Axis("Standard deviation of the noise, σ", sigmas, is_log=True),
        Axis("Observed flips over predicted", ticks_to(1.4)),
    )
    chart.line([(sigmas[0], 1), (sigmas[-1], 1)], INK, dashed=True)
    for colour, (gaps, own) in zip(COLOURS, groupby(rows, lambda row: row.gaps), strict=True):
        points = [(row.sigma, row.observed / row.predicted) for row in own]
        chart.line(points, colour)
        chart.dots(points, colour)
        chart.key(f"{gaps} gaps", colour)
    return chart.svg()


def plot_survival(results: Sequence[Survival]) -> str:
    chart = Chart(
        Axis("Tokens", ticks_to(max(results[0].tokens, 5)), ",.0f"),
        Axis("Answers still the same (dots: simulated)", ticks_to(1), ".0%"),
    )
    for colour, found in zip(COLOURS, results, strict=False):
        chart.line(((point.tokens, point.survival) for point in found.curve), colour)
        chart.dots(((point.tokens, point.simulated) for point in found.curve[::10]), colour)
        chart.key(f"rate {found.rate:g}, spread {found.spread:g}", colour)
    return chart.svg()


def plot_distances(found: BackgroundTemperature) -> str:
    points = [(match.temperature, match.distance) for match in found.grid]
    powers = range(
        math.ceil(math.log10(points[0][0])) - 1, math.floor(math.log10(points[-1][0])) + 2
    )
    chart = Chart(
        Axis("The reference's temperature", [10.0**power for power in powers], is_log=True),
        Axis("Kolmogorov-Smirnov distance from the stack at 0", ticks_to(1)),
    )
    chart.line([(found.temperature, 0), (found.temperature, 1)], ORANGE, dashed=True)
    chart.label((found.temperature, 0), f"{found.temperature:.3g}")
    chart.line(points)
    chart.dots(points)
    return chart.svg()
