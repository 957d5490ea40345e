"""A thread pool in which every thread runs the same job: one forward pass."""

import queue
import threading
from collections.abc import Callable

from inference.host.cores import ENGINE_THREAD

Job = Callable[[int], None]
"""A function of the index of the thread that runs it. The caller's index is 0."""


class ThreadPool:
    def __init__(self, size: int, check: Callable[[], None]) -> None:
        """Each thread runs `check` first. If one of them raises, so does this."""
        check()
        self.size = size
        self._inboxes = [queue.SimpleQueue[Job | None]() for _ in range(1, size)]
        check_results = queue.SimpleQueue[Exception | None]()

        def work(number: int, inbox: queue.SimpleQueue[Job | None]) -> None:
            try:
                check()
            except Exception as error:
                check_results.put(error)
                return
            check_results.put(None)
            while job := inbox.get():
                job(number)

        self._threads = [
            threading.Thread(target=work, args=member, name=ENGINE_THREAD, daemon=True)
            for member in enumerate(self._inboxes, start=1)
        ]
        for thread in self._threads:
            thread.start()
        for error in filter(None, [check_results.get() for _ in self._threads]):
            self.close()
            raise error

    def run(self, job: Job) -> None:
        """Runs `job` on every thread, and waits only for the caller's. A late one finds no task."""
        for inbox in self._inboxes:
            inbox.put(job)
        job(0)

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        for thread in self._threads:
            thread.join()
