"""Records refused uploads, so that an audit can count what never became a document."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus

from ledger.format.events import UploadRefused
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError


def record_refusal(ledger: Ledger, refusal: RefusalError, actor: str) -> None:
    # A sender who is told to wait will try again, and a busy server can do without the write.
    if refusal.code.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        ledger.append([UploadRefused(code=refusal.code.value)], actor=actor)


@contextlib.contextmanager
def recording_refusal(ledger: Ledger, actor: str) -> Iterator[None]:
    """Wraps the reading and storing of one file."""
    try:
        yield
    except RefusalError as refusal:
        record_refusal(ledger, refusal, actor)
        raise
