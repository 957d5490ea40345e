"""Shares an engine between callers: by priority, and then by fair queueing."""

import asyncio
import contextlib
from bisect import insort
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar


@dataclass(frozen=True, eq=False)
class Flow:
    """The calls of one caller, such as an extraction. They start in the order they were made."""

    priority: int = 0


# A context variable reaches every call that a task makes, on whichever engine.
current_flow = ContextVar("current_flow", default=Flow())  # noqa: B039 (it is immutable)


class Queued(Protocol):
    @property
    def flow(self) -> Flow: ...

    @property
    def cost(self) -> int: ...


T = TypeVar("T", bound=Queued)


class FairQueue(Generic[T]):
    """Self-clocked fair queueing, within strict priorities.

    An item is stamped with the virtual time at which it would finish if every flow were served at
    the same rate. A short flow so passes a long one's backlog, and neither starves the other.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[int, T]] = []
        self._virtual_time = 0

    def append(self, item: T) -> None:
        earlier = (finish for finish, each in reversed(self._entries) if each.flow is item.flow)
        finish = next(earlier, self._virtual_time) + item.cost
        insort(self._entries, (finish, item), key=lambda entry: (-entry[1].flow.priority, entry[0]))

    def popleft(self) -> T:
        finish, item = self._entries.pop(0)
        self._virtual_time = max(self._virtual_time, finish)
        return item

    def __getitem__(self, index: int) -> T:
        return self._entries[index][1]

    def __iter__(self) -> Iterator[T]:
        return (item for _, item in self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class _Waiter(NamedTuple):
    flow: Flow
    granted: asyncio.Future[None]
    cost: int = 1


class FairSemaphore:
    """A semaphore whose waiters are served from a `FairQueue`."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting = FairQueue[_Waiter]()

    @contextlib.asynccontextmanager
    async def slot(self, flow: Flow) -> AsyncIterator[None]:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiter(flow, granted))
        self._grant()
        try:
            await granted
            yield
        finally:
            # A task can be cancelled after its slot was granted, and before it has woken.
            if not granted.cancelled():
                self._free += 1
                self._grant()

    def _grant(self) -> None:
        while self._free and self._waiting:
            if not (granted := self._waiting.popleft().granted).cancelled():
                self._free -= 1
                granted.set_result(None)
