"""Takes down a request's reads before the bytes that hold them are sent."""

import contextlib
from collections.abc import Iterator

from starlette.requests import Request
from starlette.types import Message, Send

from app.http.auth.access import server_of
from app.records.reads import Via

# These load documents' content, and answer with none of it.
GIVE_NO_CONTENT = frozenset(
    {
        "verify_ledger",
        "check_projections",
        "rebuild_projections",
        "train_extractor",
        "estimate_error_rate",
    }
)


@contextlib.contextmanager
def recording_reads(request: Request, via: Via, send: Send) -> Iterator[Send]:
    """Yields `send`, wrapped. A stream is recorded piece by piece, as it loads more.

    A refusal counts too: a form that is refused comes back with the document beside it.
    """
    scope, service = request.scope, server_of(request).service

    async def record_and_send(message: Message) -> None:
        if loaded and (name := scope["route"].name) not in GIVE_NO_CONTENT:
            documents = [loaded.pop() for _ in range(len(loaded))]
            service.reads.add(scope["caller"].id, via, name, documents)
        await send(message)

    with service.ledger.watching_reads() as loaded:
        yield record_and_send
