"""Limited-memory BFGS with a backtracking line search (Nocedal and Wright, algorithm 7.4).

Libraries take their dot products from BLAS, whose order of summation follows the processor.
"""

import math
from collections import deque
from collections.abc import Callable

from app.extraction.heads.linear.arithmetic import Floats, total

HISTORY = 6
SUFFICIENT_DECREASE = 1e-4
MAX_BACKTRACKS = 8
TOLERANCE = 2e-3
"""It stops when a step lowers the loss by less than this share."""

_Pair = tuple[Floats, Floats, float]
"""A step, the change that it made to the gradient, and their dot product."""


def minimise(objective: Callable[[Floats], tuple[float, Floats]], x: Floats, steps: int) -> Floats:
    """`objective` gives a positive loss and its gradient."""
    loss, gradient = objective(x)
    history = deque[_Pair](maxlen=HISTORY)
    for _ in range(steps):
        direction = _direction(gradient, history)
        if (slope := total(direction * gradient)) >= 0:
            break
        size = 1.0
        for _ in range(MAX_BACKTRACKS):
            step = size * direction
            new_loss, new_gradient = objective(x + step)
            if new_loss <= loss + SUFFICIENT_DECREASE * size * slope:
                break
            size /= 3
        else:
            break
        change = new_gradient - gradient
        if (curvature := total(step * change)) > 0:
            history.append((step, change, curvature))
        has_settled = size == 1 and len(history) > 2 and loss - new_loss < TOLERANCE * loss
        x, loss, gradient = x + step, new_loss, new_gradient
        if has_settled:
            break
    return x


def _direction(gradient: Floats, history: deque[_Pair]) -> Floats:
    if not history:
        return gradient / -max(1.0, math.sqrt(total(gradient * gradient)))
    direction, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(total(step * direction) / curvature)
        direction -= shares[-1] * change
    _, change, curvature = history[-1]
    direction *= curvature / total(change * change)
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        direction += (share - total(change * direction) / curvature) * step
    return direction
