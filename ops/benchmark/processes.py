"""Measures a process's time and peak memory. Linux only."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def peak_memory(process_id: int) -> int:
    """Returns the peak resident set size in bytes, mapped weights included."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+)", status)), default=0)


def peak_memory_with_children(process_id: int) -> int:
    """Sums the peaks of a process and its descendants. Shared libraries count in each."""
    total = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        total += peak_memory(process_id)
        for thread in Path(f"/proc/{process_id}/task").iterdir():
            children = map(int, (thread / "children").read_text().split())
            total += sum(map(peak_memory_with_children, children))
    return total


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_memory: int
    items: list[dict[str, Any]]


def run_onrecord(home: Path, *arguments: object) -> CommandResult:
    """Runs the installed command with `--json`, from the start of its process to the end."""
    command = [str(Path(sys.executable).with_name("onrecord")), *map(str, arguments), "--json"]
    environment = {k: v for k, v in os.environ.items() if k != "ONRECORD_DATABASE_URL"}
    environment["ONRECORD_HOME"] = str(home)
    peak, start = 0, time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, env=environment, stdout=output)
        # The usage that wait() reports would count this process's memory, from before the exec.
        while process.poll() is None:
            peak = max(peak, peak_memory(process.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return CommandResult(seconds, peak, [json.loads(line) for line in output])
