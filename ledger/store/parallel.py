"""Worker processes that spread `verify` and `rebuild` over several cores.

They only read, and affect only speed: the caller does any task that a worker fails to do.

`ProcessPoolExecutor` cannot promise that. Its workers share one result pipe, and it waits for ever
if one is killed while writing to it: 3 of 12 kills hung it, with results of 5,000 rows on Python
3.11. Here each worker has a pipe of its own.
"""

import gc
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from ledger.database.connections import connect, url_of
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError
from onrecord.import_path import child_command, child_environment

T = TypeVar("T")
R = TypeVar("R")

# A shorter pass is over by the time that the workers have started.
MIN_EVENTS = 20_000
# Each takes about 80 MB, and a pass is to stay under 300.
NUM_WORKERS = 2

# Only one pass at a time gets workers, however many a server is running.
_in_use = threading.Lock()


@contextmanager
def map_in_workers(
    ledger: Ledger, work: Callable[[Ledger, T], R], tasks: Iterable[T]
) -> Iterator[Iterator[tuple[T, R | None]]]:
    """Yields each task in order with its result, or with None if the caller must do it."""
    with ExitStack() as stack:
        workers = []
        if _is_worthwhile(ledger) and _in_use.acquire(blocking=False):
            stack.callback(_in_use.release)
            with suppress(OSError):
                for _ in range(NUM_WORKERS):
                    workers.append(worker := stack.enter_context(closing(_Worker())))
                    worker.send((url_of(ledger.database), work))
        yield _map_in_order(workers, iter(tasks)) if workers else ((task, None) for task in tasks)


def num_cores() -> int:
    """Logical cores, as Python 3.13's `os.process_cpu_count`. An engine counts physical ones."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_worthwhile(ledger: Ledger) -> bool:
    with suppress(LedgerError):
        # Only POSIX lets a child inherit a pipe by its number.
        return os.name == "posix" and num_cores() > 1 and ledger.size() >= MIN_EVENTS
    return False


class _Worker:
    """A subprocess that exits when its pipe closes, even if the parent was killed."""

    def __init__(self) -> None:
        self._pipe, child_end = Pipe()
        with child_end:
            self._process = subprocess.Popen(
                child_command(__name__, str(child_end.fileno())),
                pass_fds=[child_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # The caller meets the same error, and reports it.
                env=child_environment(),
                start_new_session=True,
            )

    def send(self, message: object) -> None:
        with suppress(OSError):
            self._pipe.send(message)

    def receive(self) -> Any:
        with suppress(EOFError, OSError):
            return self._pipe.recv()
        return None

    def close(self) -> None:
        with self._pipe, self._process:
            self._process.kill()


def _map_in_order(workers: list[_Worker], tasks: Iterator[T]) -> Iterator[tuple[T, Any]]:
    """Gives each worker one task at a time, so that neither side blocks on a full pipe."""

    def submit_next(worker: _Worker) -> None:
        for task in islice(tasks, 1):
            worker.send(task)
            busy.append((worker, task))

    busy: deque[tuple[_Worker, T]] = deque()
    for worker in workers:
        submit_next(worker)
    while busy:
        worker, task = busy.popleft()
        result = worker.receive()
        submit_next(worker)
        yield task, result


def _worker_main(pipe: Connection) -> None:
    # A task makes many objects and hardly any garbage.
    gc.set_threshold(100_000)
    url, work = pipe.recv()
    ledger = Ledger(connect(url))
    while True:
        task, result = pipe.recv(), None
        with suppress(LedgerError):
            result = work(ledger, task)
        pipe.send(result)


if __name__ == "__main__":
    _worker_main(Connection(int(sys.argv[1])))
