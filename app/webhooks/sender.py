"""Sends Standard Webhooks to each destination, in order and at least once."""

import asyncio
import contextlib
import json
import random
import time
from collections.abc import AsyncIterator, Sequence
from http import HTTPStatus

import httpx2
import structlog

from app.periodic import run_periodically
from app.records.append import new_id
from app.webhooks import cursors
from app.webhooks.destinations import Destination, warn_of_shared_secrets
from app.webhooks.payloads import Payload, payloads
from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError, LedgerTooNewError

log = structlog.get_logger()

POLL_SECONDS = 0.25
BATCH_EVENTS = 1000
# From connecting to the last header, so that a slow response cannot outlast the lease.
ATTEMPT_SECONDS = 15
# Exponential backoff between these bounds. A payload is retried until it gets 2xx or 410.
FIRST_PAUSE_SECONDS = 1.0
LAST_PAUSE_SECONDS = 300.0
MAX_RESPONSE_BYTES = 2**16
DRAIN_SECONDS = 1


@contextlib.asynccontextmanager
async def deliver_webhooks(
    ledger: Ledger, destinations: Sequence[Destination]
) -> AsyncIterator[None]:
    """Delivers while the block runs. Each destination has its own task and connections."""
    warn_of_shared_secrets(destinations)
    async with contextlib.AsyncExitStack() as stack:
        for destination in destinations:
            await asyncio.to_thread(_enrol, ledger, destination)
            client = httpx2.AsyncClient(
                follow_redirects=False, timeout=None, headers={"User-Agent": "onrecord"}
            )
            sender = WebhookSender(ledger, destination, await stack.enter_async_context(client))
            stack.push_async_callback(sender.release_lease)
            await stack.enter_async_context(run_periodically(sender.deliver, POLL_SECONDS))
        yield


def _enrol(ledger: Ledger, destination: Destination) -> None:
    """A destination that was gone is enabled by a new URL, and not by a restart."""
    name = destination.name
    cursors.enrol(ledger, name)
    if name in cursors.disabled(ledger) and not cursors.enable(
        ledger, name, unless_at=destination.url_digest
    ):
        _log_disabled(name)


def _log_disabled(name: str) -> None:
    advice = f"To resume, give it another URL, or run: onrecord webhooks enable {name}"
    log.error("webhook destination is disabled after a 410", destination=name, advice=advice)


class WebhookSender:
    def __init__(
        self, ledger: Ledger, destination: Destination, client: httpx2.AsyncClient
    ) -> None:
        self._ledger = ledger
        self._destination = destination
        self._client = client
        self._lease = ledger, destination.name, new_id("srv")

    async def deliver(self) -> None:
        """Sends until the destination is up to date, or another server has taken over."""
        while batch := await asyncio.to_thread(self._next_batch):
            envelopes, pending = batch
            for payload in pending:
                # The cursor moves after the response, so a crash in between repeats the payload.
                is_sent = await self._send_with_retries(payload)
                if not (is_sent and await self._advance(payload.envelope.position)):
                    return
            await self._advance(envelopes[-1].position)
            if len(envelopes) < BATCH_EVENTS:
                return

    async def release_lease(self) -> None:
        with contextlib.suppress(LedgerError):  # The lease then lapses by itself.
            await asyncio.to_thread(cursors.release, *self._lease)

    def _next_batch(self) -> tuple[list[Envelope], list[Payload]] | None:
        position = cursors.claim(*self._lease)
        try:
            if position is None or not (envelopes := self._ledger.read(position, BATCH_EVENTS)):
                return None
            return envelopes, payloads(self._ledger, envelopes)
        except LedgerTooNewError:
            cursors.release(*self._lease)  # So that an upgraded server can take over.
            raise

    async def _advance(self, position: int) -> bool:
        return await asyncio.to_thread(cursors.advance, *self._lease, position)

    async def _send_with_retries(self, payload: Payload) -> bool:
        """Returns True once the payload is accepted, or False if this server's lease has ended.

        Not tenacity: the wait, the sleep, the log and the stop on a lost lease would all be hooks.
        """
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                response = await self._post(payload)
            except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
                # Log only its type, because its message may quote the URL.
                cause, retry_after = type(error).__name__, 0.0
            else:
                if response.is_success:
                    return True
                if response.status_code == HTTPStatus.GONE:
                    await asyncio.to_thread(
                        cursors.disable, *self._lease, self._destination.url_digest
                    )
                    _log_disabled(self._destination.name)
                    return False
                cause, retry_after = f"status {response.status_code}", _retry_after(response)
            seconds = max(pause * random.uniform(0.75, 1), min(retry_after, LAST_PAUSE_SECONDS))
            log.warning(
                "webhook will be sent again",
                destination=self._destination.name,
                webhook_id=payload.id,
                cause=cause,
                seconds=round(seconds, 1),
            )
            if not await self._sleep_holding_lease(seconds):
                return False
            pause = min(2 * pause, LAST_PAUSE_SECONDS)

    async def _post(self, payload: Payload) -> httpx2.Response:
        body = json.dumps(payload.body, separators=(",", ":")).encode()
        headers = self._destination.headers(payload.id, int(time.time()), body)
        client, url = self._client, self._destination.url
        request = client.build_request("POST", url, content=body, headers=headers)
        async with asyncio.timeout(ATTEMPT_SECONDS):
            response = await client.send(request, stream=True)
        await _drain(response)
        return response

    async def _sleep_holding_lease(self, seconds: float) -> bool:
        """Renews the lease while backing off, or the other servers would each retry in turn."""
        until = time.monotonic() + seconds
        while await asyncio.to_thread(cursors.renew, *self._lease):
            if (left := until - time.monotonic()) <= 0:
                return True
            await asyncio.sleep(min(left, cursors.LEASE_SECONDS / 3))
        return False


async def _drain(response: httpx2.Response) -> None:
    """Reads the body so that the connection can be reused. Only the status counts."""
    with contextlib.suppress(httpx2.HTTPError, TimeoutError):
        async with contextlib.aclosing(response), asyncio.timeout(DRAIN_SECONDS):
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > MAX_RESPONSE_BYTES:
                    break


def _retry_after(response: httpx2.Response) -> float:
    retry_after = response.headers.get("retry-after", "")
    return float(retry_after) if retry_after.isdecimal() else 0.0
