"""A minimal SVG chart: axes, lines, dots and bars."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 640, 400
LEFT, RIGHT, TOP, BOTTOM = 64, 616, 32, 344
INK, FAINT, BLUE, ORANGE, GREEN = "#1c2430", "#d9dde3", "#1f63c6", "#b3500f", "#1d7a4c"

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]
    """The first and last ticks are the ends of the axis."""
    pattern: str = "g"
    is_log: bool = False

    def share(self, value: float) -> float:
        scale = math.log if self.is_log else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)


def ticks_to(maximum: float) -> list[float]:
    """Ticks from 0, in round steps, that reach at least `maximum`."""
    power = 10.0 ** math.floor(math.log10(maximum / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if 6 * power * factor >= maximum)
    return [step * index for index in range(math.ceil(round(maximum / step, 9)) + 1)]


class Chart:
    def __init__(self, x_axis: Axis, y_axis: Axis) -> None:
        self._x_axis, self._y_axis = x_axis, y_axis
        self._shapes = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
        self._keys = 0
        for tick in y_axis.ticks:
            self._shapes.append(f'<path d="M{LEFT} {self._y(tick)}H{RIGHT}" stroke="{FAINT}"/>')
            self._text(LEFT - 8, self._y(tick) + 4, format(tick, y_axis.pattern), "end")
        for tick in x_axis.ticks:
            self._text(self._x(tick), BOTTOM + 18, format(tick, x_axis.pattern), "middle")
        self._text(LEFT, TOP - 14, y_axis.title, "start")
        self._text((LEFT + RIGHT) / 2, BOTTOM + 40, x_axis.title, "middle")

    def line(self, points: Iterable[Point], colour: str = BLUE, *, dashed: bool = False) -> None:
        path = " ".join(f"{self._x(x)},{self._y(y)}" for x, y in points)
        style = 'stroke-dasharray="4 4"' if dashed else 'stroke-width="2"'
        self._shapes.append(f'<polyline points="{path}" fill="none" stroke="{colour}" {style}/>')

    def dots(self, points: Iterable[Point], colour: str = BLUE, radius: int = 3) -> None:
        self._shapes += (
            f'<circle cx="{self._x(x)}" cy="{self._y(y)}" r="{radius}" fill="{colour}"/>'
            for x, y in points
        )

    def bar(self, start: float, end: float, height: float, colour: str = BLUE) -> None:
        left, right, top = self._x(start), self._x(end), self._y(height)
        path = f"M{left} {BOTTOM}V{top}H{right}V{BOTTOM}"
        self._shapes.append(f'<path d="{path}" fill="{colour}" stroke="white"/>')

    def label(self, at: Point, words: str, anchor: str = "start") -> None:
        """Writes a label just above and beside a point."""
        beside = 8 if anchor == "start" else -8
        self._text(self._x(at[0]) + beside, self._y(at[1]) - 8, words, anchor)

    def key(self, words: str, colour: str = INK) -> None:
        """Adds a line to the legend in the upper right corner."""
        self._keys += 1
        self._text(RIGHT - 4, TOP + 18 * self._keys, words, "end", colour)

    def svg(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
            f'font-family="sans-serif" font-size="13">{"".join(self._shapes)}</svg>\n'
        )

    def _x(self, value: float) -> float:
        return round(LEFT + self._x_axis.share(value) * (RIGHT - LEFT), 1)

    def _y(self, value: float) -> float:
        return round(BOTTOM - self._y_axis.share(value) * (BOTTOM - TOP), 1)

    def _text(self, x: float, y: float, words: str, anchor: str, colour: str = INK) -> None:
        self._shapes.append(
            f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
        )
