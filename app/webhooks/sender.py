"""Delivers notices as Standard Webhooks: to each destination in order, and at least once."""

import asyncio
import contextlib
import json
import random
import time
from collections.abc import AsyncIterator, Sequence

import httpx2
import structlog

from app.periodic import run_periodically
from app.records.append import new_id
from app.webhooks import cursors
from app.webhooks.destinations import Destination
from app.webhooks.payloads import Payload, payloads
from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError

log = structlog.get_logger()

POLL_SECONDS = 0.25
BATCH_EVENTS = 1000
# From connecting to the last header, so that an answer that trickles in cannot outlast the lease.
ATTEMPT_SECONDS = 15
# The pause after a failure doubles from the first to the last. No notice is ever given up.
FIRST_PAUSE_SECONDS = 1.0
LAST_PAUSE_SECONDS = 300.0
# An answer's body is read only so that its connection can be used again.
MAX_ANSWER_BYTES = 2**16
DRAIN_SECONDS = 1


@contextlib.asynccontextmanager
async def deliver_webhooks(
    ledger: Ledger, destinations: Sequence[Destination]
) -> AsyncIterator[None]:
    """Each destination has a task and connections of its own, so none waits for another."""
    async with contextlib.AsyncExitStack() as stack:
        for destination in destinations:
            await asyncio.to_thread(cursors.enrol, ledger, destination.name)
            client = httpx2.AsyncClient(
                follow_redirects=False, timeout=None, headers={"User-Agent": "onrecord"}
            )
            courier = WebhookSender(ledger, destination, await stack.enter_async_context(client))
            stack.push_async_callback(courier.leave)
            await stack.enter_async_context(run_periodically(courier.deliver, POLL_SECONDS))
        yield


class WebhookSender:
    def __init__(
        self, ledger: Ledger, destination: Destination, client: httpx2.AsyncClient
    ) -> None:
        self._ledger = ledger
        self._destination = destination
        self._client = client
        self._lease = ledger, destination.name, new_id("srv")

    async def deliver(self) -> None:
        """Until the destination has heard everything, or another server is telling it."""
        while batch := await asyncio.to_thread(self._next_batch):
            envelopes, waiting = batch
            for notice in waiting:
                # The cursor moves after the answer, so a crash in between repeats the notice.
                if not (await self._insist(notice) and await self._move(notice.envelope.position)):
                    return
            await self._move(envelopes[-1].position)
            if len(envelopes) < BATCH_EVENTS:
                return

    async def leave(self) -> None:
        with contextlib.suppress(LedgerError):  # The lease then lapses by itself.
            await asyncio.to_thread(cursors.release, *self._lease)

    def _next_batch(self) -> tuple[list[Envelope], list[Payload]] | None:
        position = cursors.take(*self._lease)
        if position is None or not (envelopes := self._ledger.read(position, BATCH_EVENTS)):
            return None
        return envelopes, payloads(self._ledger, envelopes)

    async def _move(self, position: int) -> bool:
        return await asyncio.to_thread(cursors.advance, *self._lease, position)

    async def _insist(self, notice: Payload) -> bool:
        """True once the notice is taken. False if another server took over meanwhile."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                answer = await self._post(notice)
            except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
                # Its message may quote the URL.
                cause, asked = type(error).__name__, 0.0
            else:
                if answer.is_success:
                    return True
                cause, asked = f"status {answer.status_code}", _retry_after(answer)
            seconds = max(pause * random.uniform(0.75, 1), min(asked, LAST_PAUSE_SECONDS))
            log.warning(
                "webhook will be sent again",
                destination=self._destination.name,
                webhook_id=notice.id,
                cause=cause,
                seconds=round(seconds, 1),
            )
            if not await self._hold(seconds):
                return False
            pause = min(2 * pause, LAST_PAUSE_SECONDS)

    async def _post(self, notice: Payload) -> httpx2.Response:
        body = json.dumps(notice.payload, separators=(",", ":")).encode()
        headers = self._destination.headers(notice.id, int(time.time()), body)
        client, url = self._client, self._destination.url
        request = client.build_request("POST", url, content=body, headers=headers)
        async with asyncio.timeout(ATTEMPT_SECONDS):
            answer = await client.send(request, stream=True)
        await _drain(answer)
        return answer

    async def _hold(self, seconds: float) -> bool:
        """Keeps the lease through a pause, or the other servers would each try in turn."""
        until = time.monotonic() + seconds
        while await asyncio.to_thread(cursors.renew, *self._lease):
            if (left := until - time.monotonic()) <= 0:
                return True
            await asyncio.sleep(min(left, cursors.LEASE_SECONDS / 3))
        return False


async def _drain(answer: httpx2.Response) -> None:
    """The status has said it all, so a body that breaks off or stalls changes nothing."""
    with contextlib.suppress(httpx2.HTTPError, TimeoutError):
        async with contextlib.aclosing(answer), asyncio.timeout(DRAIN_SECONDS):
            async for _ in answer.aiter_raw():
                if answer.num_bytes_downloaded > MAX_ANSWER_BYTES:
                    break


def _retry_after(answer: httpx2.Response) -> float:
    asked = answer.headers.get("retry-after", "")
    return float(asked) if asked.isdecimal() else 0.0
