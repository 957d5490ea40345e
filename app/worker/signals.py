"""Graceful shutdown of a worker on SIGTERM and SIGINT."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from app.worker.workload import Workload

SIGNALS = (signal.SIGINT, signal.SIGTERM)
# The longest that stopping takes, whatever hangs. Kubernetes waits 30 seconds before it kills.
DEADLINE_SECONDS = 27.0
# Enough to release a batch. If the database does not answer, the leases expire instead.
RELEASE_SECONDS = 2.0


@contextlib.contextmanager
def stop_on_signals(workload: Workload) -> Iterator[None]:
    """On the first signal, stops claiming jobs and calls the previous handler, which shuts down.
    A second signal, or the deadline, exits at once, which is as safe as any crash."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop_gracefully(number: int, frame: FrameType | None) -> None:
        workload.is_stopping = True
        for each in SIGNALS:
            signal.signal(each, exit_now)
        deadline = threading.Timer(DEADLINE_SECONDS, exit_now, (number, None))
        deadline.daemon = True
        deadline.start()
        if callable(handler := previous[number]):
            handler(number, frame)

    def exit_now(number: int, _: FrameType | None) -> None:
        releasing = threading.Thread(target=workload.release_jobs, daemon=True)
        try:
            releasing.start()
            releasing.join(RELEASE_SECONDS)
        finally:
            os._exit(128 + number)

    previous = {int(number): signal.signal(number, stop_gracefully) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            if signal.getsignal(number) is stop_gracefully:
                signal.signal(number, handler)
