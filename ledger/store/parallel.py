"""Helper processes, with which a pass over a large ledger uses more than one core.

They only read, and change only speed: whatever they fail to do, the caller does itself.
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

T = TypeVar("T")
R = TypeVar("R")

# A shorter pass is over by the time that the helpers have started.
MIN_EVENTS = 20_000
# Each takes about 80 MB, and a pass is to stay under 300.
NUM_HELPERS = 2

# However many passes a server is asked for at once, one has helpers.
_in_use = threading.Lock()


@contextmanager
def map_in_workers(
    ledger: Ledger, work: Callable[[Ledger, T], R], tasks: Iterable[T]
) -> Iterator[Iterator[tuple[T, R | None]]]:
    """Each task in order, with what a helper made of it, or None where that is left to do."""
    with ExitStack() as stack:
        helpers = []
        if _is_worthwhile(ledger) and _in_use.acquire(blocking=False):
            stack.callback(_in_use.release)
            with suppress(OSError):
                for _ in range(NUM_HELPERS):
                    helpers.append(helper := stack.enter_context(closing(_Helper())))
                    helper.send((url_of(ledger.database), work))
        yield _in_order(helpers, iter(tasks)) if helpers else ((task, None) for task in tasks)


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_worthwhile(ledger: Ledger) -> bool:
    with suppress(LedgerError):
        return num_cores() > 1 and ledger.size() >= MIN_EVENTS
    return False


class _Helper:
    """It ends when its pipe does, and so even with a caller that is killed."""

    def __init__(self) -> None:
        self._pipe, far_end = Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # The caller meets the same fault, and reports it.
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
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


def _in_order(helpers: list[_Helper], tasks: Iterator[T]) -> Iterator[tuple[T, Any]]:
    """A helper has one task at a time, so neither side can wait on the other's full pipe."""

    def occupy(helper: _Helper) -> None:
        for task in islice(tasks, 1):
            helper.send(task)
            busy.append((helper, task))

    busy: deque[tuple[_Helper, T]] = deque()
    for helper in helpers:
        occupy(helper)
    while busy:
        helper, task = busy.popleft()
        result = helper.receive()
        occupy(helper)
        yield task, result


def _help(pipe: Connection) -> None:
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
    _help(Connection(int(sys.argv[1])))
