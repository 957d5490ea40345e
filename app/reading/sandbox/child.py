"""The child process that reads one file.

Standard input is a JSON line with the request, then the file. Standard output is a line with the
refusal (empty if there is none), then the result.
"""

import contextlib
import json
import os
import resource
import sys

from app.reading import watchdog
from app.reading.formats.dispatch import read_any
from app.reading.formats.page_files import cut
from app.reading.formats.page_images import draw
from app.reading.sandbox.isolation import ReadRequest
from onrecord.errors import RefusalError


def main() -> None:
    # Keeps anything that a library prints out of the result.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    request = ReadRequest(**json.loads(sys.stdin.buffer.readline()))
    data = sys.stdin.buffer.read()
    _set_limits(request)
    with output:
        output.write(_respond(data, request))


def _set_limits(request: ReadRequest) -> None:
    watchdog.start(request.seconds)
    # A core dump would be a copy of the document that erasure cannot reach.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # This fails on macOS, and where a lower limit is already set.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (request.memory_bytes, request.memory_bytes))


def _respond(data: bytes, request: ReadRequest) -> bytes:
    try:
        if request.page is not None:
            return b"\n" + draw(data, request.page)
        if request.runs or request.as_email:
            files = _convert(data, request)
            return b"".join([b"\n", json.dumps(list(map(len, files))).encode(), b"\n", *files])
        return b"\n" + read_any(data, request.password, request.charset).model_dump_json().encode()
    except RefusalError as refusal:
        return json.dumps([refusal.code, refusal.detail]).encode()


def _convert(data: bytes, request: ReadRequest) -> list[bytes]:
    if request.runs:
        return list(cut(data, request.runs, request.password))
    from app.reading.formats.compound import compound_kind
    from app.reading.formats.outlook import as_email

    return [as_email(data)] if compound_kind(data) == "msg" else []


if __name__ == "__main__":
    main()
