"""Keeps every open workspace running in a server or a worker, and follows changes to the list."""

import asyncio
import contextlib
import contextvars
import random
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

import structlog
from structlog.contextvars import bind_contextvars

from app.logs import describe_exception
from app.periodic import Activity, current_activity, run_periodically
from app.state.subscription import POLL_SECONDS, EventSubscription
from app.wiring import Service
from app.workspaces import directory
from app.workspaces.directory import Entry
from app.workspaces.ledgers import open_ledger
from app.workspaces.settings import workspace_settings
from inference.runtime.fairness import Flow, current_flow
from ledger.database.sharing import SharedConnections
from ledger.format.envelope import Envelope
from ledger.store.ledger import DEFAULT_WORKSPACE
from onrecord.errors import Code, RefusalError

log = structlog.get_logger()

# After a workspace has failed to open, as when it is damaged or has not been migrated.
REOPEN_SECONDS = 10.0
# How often, at least, the background tasks run in a workspace where nothing happens.
IDLE_SECONDS = 300.0
# Enough that one workspace with a locked database does not take every thread.
NUM_THREADS = 32


@dataclass(frozen=True)
class Workspace:
    """What a long-lived process keeps for one workspace."""

    service: Service
    subscription: EventSubscription


T = TypeVar("T", bound=Workspace)


class _Hosted(Generic[T]):
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.activity = Activity()
        self.running: T | None = None
        self.was_tried = asyncio.Event()
        self.stopping = asyncio.Event()

    async def stops_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)
        return self.stopping.is_set()


class Host(Generic[T]):
    """A workspace costs no thread and no connection. An idle one is seldom queried."""

    def __init__(
        self,
        default: T,
        prepare: Callable[[Service], T],
        background_tasks: Callable[[T], contextlib.AbstractAsyncContextManager[object]],
    ) -> None:
        self.default = default
        self._prepare, self._background_tasks = prepare, background_tasks
        self._ledger = default.service.ledger
        self._connections = SharedConnections()
        self._hosted: dict[str, _Hosted[T]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._appended: set[str] = set()
        self._num_changes = 0
        self._is_running = False
        self._refreshing, self._opening = asyncio.Lock(), asyncio.Semaphore(2)

    @property
    def workspaces(self) -> dict[str, T]:
        """Those that are being served, by name. `default` comes first."""
        others = {
            n: each.running for n, each in sorted(self._hosted.copy().items()) if each.running
        }
        return {DEFAULT_WORKSPACE: self.default, **others}

    @property
    def has_several(self) -> bool:
        return bool(self._hosted)

    async def wait_for_all(self) -> None:
        """Waits for those that are being opened, as after a start or a change of settings."""
        await self._refresh()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REOPEN_SECONDS):
                for hosted in list(self._hosted.values()):
                    await hosted.was_tried.wait()

    async def find(self, name: str) -> T | None:
        """Looks up an open workspace, and wakes its background tasks."""
        if name == DEFAULT_WORKSPACE:
            return self.default
        if name not in self._hosted:
            await self._refresh()
        if not (hosted := self._hosted.get(name)):
            return None
        await hosted.was_tried.wait()
        if hosted.running is None:
            raise RefusalError(Code.NOT_READY, "The workspace cannot be opened. The log says why.")
        hosted.activity.note()
        return hosted.running

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._is_running = True
        try:
            async with (
                self._background_tasks(self.default),
                run_periodically(self._refresh, POLL_SECONDS),
                run_periodically(self._announce, POLL_SECONDS),
            ):
                try:
                    yield
                finally:  # Before `default` stops, so that all finish their work together.
                    self._is_running = False
                    for hosted in self._hosted.values():
                        hosted.stopping.set()
        finally:
            await asyncio.gather(*self._tasks)
            await self._announce()
            self._hosted, self._num_changes = {}, 0
            self._connections.close()

    async def _announce(self) -> None:
        if names := {self._appended.pop() for _ in range(len(self._appended))}:
            await asyncio.to_thread(directory.announce_changes, self._ledger, names)

    async def _refresh(self) -> None:
        async with self._refreshing:
            num_changes = await asyncio.to_thread(directory.count_changes, self._ledger)
            if num_changes == self._num_changes:
                return
            entries = await asyncio.to_thread(directory.read_entries, self._ledger)
            if not self._is_running:
                return
            if not self._num_changes:
                asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(NUM_THREADS))
            self._num_changes = num_changes
            # One whose settings have changed stops, and starts afresh.
            for name in [n for n, each in self._hosted.items() if each.entry != entries.get(n)]:
                self._hosted.pop(name).stopping.set()
            for entry in entries.values():
                self._follow(entry)

    def _follow(self, entry: Entry) -> None:
        if hosted := self._hosted.get(entry.name):
            if entry.num_changes != hosted.entry.num_changes:
                hosted.entry = entry
                hosted.activity.note()
        elif not entry.closed_at:
            self._hosted[entry.name] = hosted = _Hosted(entry)
            # A context of its own, so that it keeps nothing of the request that found it.
            task = asyncio.create_task(self._keep_running(hosted), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _keep_running(self, hosted: _Hosted[T]) -> None:
        bind_contextvars(workspace=hosted.entry.name)
        current_flow.set(Flow(tenant=hosted.entry.name))
        current_activity.set(hosted.activity)
        while not hosted.stopping.is_set():
            try:
                await self._run(hosted)
            except Exception as error:
                log.error("workspace is not served", **describe_exception(error))
            hosted.running = None
            hosted.was_tried.set()
            await hosted.stops_within(REOPEN_SECONDS)

    async def _run(self, hosted: _Hosted[T]) -> None:
        def on_append(_: Envelope) -> None:
            self._appended.add(hosted.entry.name)
            hosted.activity.note()

        async with contextlib.AsyncExitStack() as stack:
            async with self._opening:
                if hosted.stopping.is_set():
                    return
                running = await asyncio.to_thread(self._open, hosted.entry, stack)
                running.service.ledger.append_listeners.append(on_append)
                stack.enter_context(running.subscription.listening(hosted.activity.note))
                await stack.enter_async_context(self._background_tasks(running))
            hosted.running = running
            hosted.was_tried.set()
            # Spread out, so that idle workspaces do not all wake at once.
            while not await hosted.stops_within(IDLE_SECONDS * random.uniform(0.7, 1)):
                hosted.activity.note()

    def _open(self, entry: Entry, stack: contextlib.AsyncExitStack) -> T:
        default = self.default.service
        own = workspace_settings(default.settings, entry.name, entry.settings)
        opening = open_ledger(own, default.ledger, connections=self._connections, create=False)
        service = Service(*stack.enter_context(opening), default)
        stack.push_async_callback(asyncio.to_thread, service.sign_off, may_make_key=False)
        return self._prepare(service)
