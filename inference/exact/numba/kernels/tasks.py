"""Work sharing: each stage of a pass is cut into tasks, which threads claim from a counter.

A stage ends when its tasks are finished, not when every thread has arrived. A thread that is late
or loses its core between tasks therefore holds nobody up.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types

from inference.exact.numba.kernels.intrinsics import call, instruction, kernel
from inference.exact.numba.kernels.vector import INT
from inference.exact.numba.layout import Batch, Scratch
from inference.exact.target import IS_X86

SPINS = 10_000
"""Spins before sleeping: about one long task. After that its thread is probably preempted."""
SLEEP_MICROSECONDS = 50
TASK_ROWS = 8
"""Rows in one task: enough to be worth the cost of claiming it."""


@instruction(types.int64)
def _read(builder: Any, counter: Any) -> Any:
    return builder.load_atomic(counter, "acquire", 8)


@instruction(types.void)
def _add(builder: Any, counter: Any, amount: Any) -> None:
    builder.atomic_rmw("add", counter, amount, "acq_rel")


@instruction(types.boolean)
def _compare_exchange(builder: Any, counter: Any, expected: Any, wanted: Any) -> Any:
    outcome = builder.cmpxchg(counter, expected, wanted, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


@instruction(types.void)
def _spin(builder: Any) -> None:
    if IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())


@instruction(types.void)
def _sleep(builder: Any) -> None:
    call(builder, "usleep", INT, INT(SLEEP_MICROSECONDS))


@kernel
def claim_tasks(batch: Batch, scratch: Scratch, tasks: int) -> Iterator[int]:
    """Yields the next stage's tasks that this thread claims, then waits for the stage to finish."""
    claimed, finished = batch.progress, batch.progress + 1
    first = scratch.tasks_passed[0]
    end = scratch.tasks_passed[0] = first + tasks

    task = _read(claimed)
    while task < end:
        # Long runs at first, since neighbouring tasks read neighbouring weights; then short ones,
        # so that the threads end together.
        count = max(1, (end - task) // (2 * batch.num_threads))
        if _compare_exchange(claimed, task, task + count):
            for offset in range(count):
                yield task - first + offset
            _add(finished, count)
        task = _read(claimed)

    waited = 0
    while _read(finished) < end:
        waited += 1
        if waited < SPINS:
            _spin()
        else:
            _sleep()


@kernel
def claim_rows(batch: Batch, scratch: Scratch, rows: int) -> Iterator[int]:
    """As `claim_tasks`, for a stage that takes each row on its own."""
    for task in claim_tasks(batch, scratch, (rows + TASK_ROWS - 1) // TASK_ROWS):
        for row in range(task * TASK_ROWS, min(rows, (task + 1) * TASK_ROWS)):  # noqa: UP028
            yield row
