"""What SIGTERM and SIGINT do to a process that stays up."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from app.worker.loop import Worker

SIGNALS = (signal.SIGINT, signal.SIGTERM)
# The longest that stopping takes, whatever hangs. Kubernetes waits 30 seconds before it kills.
DEADLINE_SECONDS = 27.0
# Enough to hand a batch back. If the database does not answer, the leases lapse instead.
PARTING_SECONDS = 2.0


@contextlib.contextmanager
def stop_on_signals(worker: Worker) -> Iterator[None]:
    """The first stops the worker taking work, and goes on to the handler in place, which ends the
    process in good order. A second ends it at once, which is as safe as any crash."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def first(number: int, frame: FrameType | None) -> None:
        worker.stop_taking()
        for each in SIGNALS:
            signal.signal(each, second)
        deadline = threading.Timer(DEADLINE_SECONDS, second, (number, None))
        deadline.daemon = True
        deadline.start()
        if callable(orderly := before[number]):
            orderly(number, frame)

    def second(number: int, _: FrameType | None) -> None:
        parting = threading.Thread(target=worker.claimant.hand_back_all, daemon=True)
        try:
            parting.start()
            parting.join(PARTING_SECONDS)
        finally:
            os._exit(128 + number)

    before = {int(number): signal.signal(number, first) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is first:
                signal.signal(number, handler)
