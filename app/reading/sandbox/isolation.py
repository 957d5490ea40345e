"""Starts the child process for a file, and turns its output into a result or a refusal.

Each file gets a new process and travels through pipes: no copy of it outlives the reading.
"""

import json
import os
import signal
import subprocess
import threading
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise

from app.reading.limits import MAX_DRAWING_SECONDS, MAX_MEMORY_BYTES, MAX_READERS, MAX_SECONDS
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError
from onrecord.import_path import child_command, child_environment

_reading_slots = threading.BoundedSemaphore(min(MAX_READERS, os.cpu_count() or 1))
# A separate pool, so that a person waiting for a page image is not queued behind minutes of OCR.
_drawing_slots = threading.BoundedSemaphore(min(MAX_READERS, os.cpu_count() or 1))


@dataclass(frozen=True)
class ReadRequest:
    password: str | None = None
    charset: str | None = None
    seconds: float = MAX_SECONDS
    memory_bytes: int = MAX_MEMORY_BYTES
    page: int | None = None
    """If set, the child draws this page (from 1) instead of reading the file."""
    runs: tuple[tuple[int, int], ...] = ()
    """If set, the child cuts a file for each first and last page."""
    as_email: bool = False
    """If set, the child gives the e-mail in an Outlook file, or nothing if it is no such file."""


def read_isolated(data: bytes, request: ReadRequest) -> Reading:
    return Reading.model_validate_json(_run(data, request, _reading_slots))


def draw_isolated(data: bytes, page: int) -> bytes:
    return _run(data, ReadRequest(page=page, seconds=MAX_DRAWING_SECONDS), _drawing_slots)


def convert_isolated(data: bytes, request: ReadRequest) -> list[bytes]:
    sizes, _, joined = _run(data, request, _reading_slots).partition(b"\n")
    return [joined[start:end] for start, end in pairwise(accumulate([0, *json.loads(sizes)]))]


def _run(data: bytes, request: ReadRequest, slots: threading.Semaphore) -> bytes:
    with slots:
        # The child enforces its own timeout (`watchdog`), so it ends even if this process dies.
        child = subprocess.run(
            child_command("app.reading.sandbox.child"),
            input=json.dumps(asdict(request)).encode() + b"\n" + data,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # Parsers quote the document in their warnings.
            env=_environment(),
            start_new_session=True,  # Ctrl-C must not look like a file that cannot be read.
            check=False,
        )
    if child.returncode != 0:
        raise _failure(child.returncode, request)
    refusal, _, result = child.stdout.partition(b"\n")
    if refusal:
        code, detail = json.loads(refusal)
        raise RefusalError(Code(code), detail)
    return result


def _environment() -> dict[str, str]:
    """The child's environment, without the settings, some of which are secrets."""
    inherited = {k: v for k, v in child_environment().items() if not k.startswith("ONRECORD_")}
    return inherited | {
        # A thread for each core of a large host would use up the memory limit.
        "OPENBLAS_NUM_THREADS": "1",
        "OPENCV_FOR_THREADS_NUM": "1",
    }


def _failure(status: int, request: ReadRequest) -> RefusalError:
    if status == -signal.SIGALRM:
        cause = f"reading it took more than {request.seconds:g} seconds, which is the limit"
    else:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = f"the reader crashed or ran out of memory ({ending})"
    return RefusalError(Code.UNREADABLE, f"{cause}. Split it, or print it to a new PDF.")
