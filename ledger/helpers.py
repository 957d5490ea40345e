"""Helper processes, with which a pass over a large ledger uses more than one core.

They only read, and change only speed: whatever they fail to do, the caller does itself.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TypeVar

from ledger.database import connect, url_of
from ledger.errors import LedgerError
from ledger.store import Ledger

T = TypeVar("T")
R = TypeVar("R")

# A shorter pass is over by the time that the helpers have started.
MIN_EVENTS = 20_000
# Each takes about 70 MB, and a pass is to stay under 300.
MAX_HELPERS = 2
# Enough that no helper waits while the caller is busy with a result.
TASKS_AHEAD = 3 * MAX_HELPERS

# However many passes a server is asked for at once, one has helpers.
_in_use = threading.Lock()


@contextmanager
def helping(
    ledger: Ledger, work: Callable[[Ledger, T], R], tasks: Iterable[T]
) -> Iterator[Iterator[tuple[T, R | None]]]:
    """Each task in order, with what a helper made of it, or None where that is left to do."""
    with ExitStack() as stack:
        pool = None
        if _is_worthwhile(ledger) and _in_use.acquire(blocking=False):
            stack.callback(_in_use.release)
            # Some containers have no semaphores.
            with suppress(OSError, NotImplementedError):
                spawning = multiprocessing.get_context("spawn")
                pool = ProcessPoolExecutor(MAX_HELPERS, spawning, _start_helper)
                stack.callback(pool.shutdown, cancel_futures=True)
        url = url_of(ledger.database)
        yield _in_order(pool, url, work, tasks) if pool else ((task, None) for task in tasks)


def _is_worthwhile(ledger: Ledger) -> bool:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(LedgerError):
        return cores != 1 and ledger.size() >= MIN_EVENTS
    return False


def _in_order(
    pool: ProcessPoolExecutor, url: str, work: Callable[[Ledger, T], R], tasks: Iterable[T]
) -> Iterator[tuple[T, R | None]]:
    def oldest() -> tuple[T, R | None]:
        task, future = begun.popleft()
        return task, future.result() if future and not future.exception() else None

    begun: deque[tuple[T, Future[R | None] | None]] = deque()
    for task in tasks:
        try:
            begun.append((task, pool.submit(_help, url, work, task)))
        except (BrokenExecutor, OSError):
            begun.append((task, None))
        if len(begun) == TASKS_AHEAD:
            yield oldest()
    while begun:
        yield oldest()


def _start_helper() -> None:
    def end_with_caller() -> None:
        if caller := multiprocessing.parent_process():
            caller.join()
            os._exit(1)

    threading.Thread(target=end_with_caller, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A task makes many objects and hardly any garbage.
    gc.set_threshold(100_000)


def _help(url: str, work: Callable[[Ledger, T], R], task: T) -> R | None:
    with suppress(LedgerError):
        return work(_open(url), task)
    return None


@cache
def _open(url: str) -> Ledger:
    return Ledger(connect(url))
