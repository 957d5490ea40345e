"""Lays out the learning curve. Positions are percentages, so the chart fits any width."""

import math
from dataclasses import dataclass

from app.records.training.progress import Share
from app.state.learning.heads import HeadStatus

NUM_TICKS = 5


@dataclass(frozen=True)
class Point:
    head: HeadStatus
    trained: Share
    """The heads' cross-validated answers."""
    untrained: Share
    """Generation's answers, on those of the same documents that have one."""

    @property
    def documents(self) -> int:
        return len(self.head.documents)


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    ticks: range

    def x(self, documents: int) -> str:
        return f"{100 * documents / self.ticks[-1]:.2f}%"

    def y(self, share: float) -> str:
        return f"{100 * (1 - share):.2f}%"

    def line(self, series: str) -> list[tuple[str, str]]:
        shares = ((point.documents, getattr(point, series).value) for point in self.points)
        return [(self.x(number), self.y(share)) for number, share in shares if share is not None]


def learning_curve(heads: list[HeadStatus]) -> Curve | None:
    """One point for each number of reviewed documents, from the last head fitted to that many."""
    latest = {len(head.documents): head for head in heads if head.figures}
    if not latest:
        return None
    least_step = math.ceil(max(latest) / NUM_TICKS)
    steps = (digit * 10**power for power in range(6) for digit in (1, 2, 5))
    step = next(each for each in steps if each >= least_step)
    return Curve([_point(latest[n]) for n in sorted(latest)], range(0, max(latest) + step, step))


def _point(head: HeadStatus) -> Point:
    own = head.figures
    return Point(
        head,
        Share(sum(each.right for each in own), sum(each.documents for each in own)),
        Share(sum(each.generation_right for each in own), sum(each.compared for each in own)),
    )
