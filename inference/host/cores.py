"""The core count and thread priority of an engine."""

import math
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

# The name of every thread that an engine computes on.
ENGINE_THREAD = "engine"
# A third of an ordinary thread's share. More did not make requests any quicker.
NICENESS = 5


def usable_cores() -> int:
    """The physical cores that this process may run on, within its container's quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    # Two hardware threads of one core share its multipliers.
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = len({_read(siblings.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    quota, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    return min(cores, math.ceil(int(quota) / int(period))) if quota.isdigit() else cores


def lower_engine_priority() -> None:
    """Lowers the priority of the engines' threads, so that request handlers run first.

    Only Linux has a priority for each thread. Threads that these start later inherit it.
    """
    for thread in threading.enumerate() if sys.platform == "linux" else ():
        if thread.name == ENGINE_THREAD and thread.native_id:
            with suppress(OSError):
                now = os.getpriority(os.PRIO_PROCESS, thread.native_id)
                os.setpriority(os.PRIO_PROCESS, thread.native_id, now + NICENESS)


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
