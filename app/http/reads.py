"""Takes down a request's reads before the bytes that hold them are sent."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.types import Message, Send

from app.http.access import server_of
from app.records.reads import Via

# These load documents' content, and answer with none of it.
GIVE_NO_CONTENT = frozenset(
    {"verify_ledger", "check_projections", "rebuild_projections", "train_extractor"}
)


def recording(request: Request, via: Via, loaded: set[str], send: Send) -> Send:
    """Wraps `send`. A stream adds to `loaded` as it goes, and is recorded piece by piece."""
    scope, is_refusal = request.scope, False

    async def record_and_send(message: Message) -> None:
        nonlocal is_refusal
        is_refusal |= message.get("status", HTTPStatus.OK) >= HTTPStatus.BAD_REQUEST
        if loaded and not is_refusal and (name := scope["route"].name) not in GIVE_NO_CONTENT:
            documents = [loaded.pop() for _ in range(len(loaded))]
            server_of(request).service.reads.add(scope["caller"].id, via, name, documents)
        await send(message)

    return record_and_send
