"""The time limit of a reader process. The kernel enforces it, so it holds inside native code."""

import os
import signal

_parent: int | None = None


def start(seconds: float) -> None:
    global _parent
    _parent = os.getppid()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGALRM})
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)


def renew() -> None:
    """Restarts the clock before a step of OCR. Exits if the parent process has gone."""
    if _parent is None:
        return
    if os.getppid() != _parent:
        raise SystemExit("nobody is waiting for this reading")
    _, seconds = signal.getitimer(signal.ITIMER_REAL)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
