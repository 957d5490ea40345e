"""The reader process.

In: a line with the request, then the file. Out: a line with the refusal, if any, then the answer.
"""

import contextlib
import json
import os
import resource
import sys

from app.reading import watchdog
from app.reading.formats.dispatch import read_any
from app.reading.formats.page_images import draw
from app.reading.sandbox.isolation import Request
from onrecord.errors import RefusalError


def main() -> None:
    # What a library prints must not end up in the answer.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    request = Request(**json.loads(sys.stdin.buffer.readline()))
    data = sys.stdin.buffer.read()
    _confine(request)
    with answers:
        answers.write(_answer(data, request))


def _confine(request: Request) -> None:
    watchdog.start(request.seconds)
    # A core dump would be a copy of the document that erasure cannot reach.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Refused where a lower limit is in force already, and by macOS.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (request.memory_bytes, request.memory_bytes))


def _answer(data: bytes, request: Request) -> bytes:
    try:
        if request.page is not None:
            return b"\n" + draw(data, request.page)
        return b"\n" + read_any(data, request.password, request.charset).model_dump_json().encode()
    except RefusalError as refusal:
        return json.dumps([refusal.code, refusal.detail]).encode()


if __name__ == "__main__":
    main()
