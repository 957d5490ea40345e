"""Shares an engine between callers: equally between tenants, and by priority within each."""

import asyncio
import contextlib
from bisect import insort
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain
from typing import Generic, NamedTuple, Protocol, TypeVar

# What an idle tenant may save up, and then use before a busy one goes on: a few pages of text.
BURST_TOKENS = 4096
# The cost of a call whose length is not known.
TYPICAL_TOKENS = 1024


@dataclass(frozen=True, eq=False)
class Flow:
    """The calls of one caller, such as an extraction. They start in the order they were made."""

    priority: int = 0
    tenant: str = field(default_factory=lambda: current_flow.get().tenant)
    """Tenants share no pass and no cached prefix, so no answer shows what another has asked."""


# A context variable reaches every call that a task makes, on whichever engine.
current_flow: ContextVar[Flow] = ContextVar("current_flow", default=Flow(tenant=""))  # noqa: B039


class Queued(Protocol):
    @property
    def flow(self) -> Flow: ...

    @property
    def cost(self) -> int: ...


T = TypeVar("T", bound=Queued)


class Turns:
    """Gives the next turn to the tenant that has had the least service."""

    def __init__(self) -> None:
        self._served: dict[str, float] = {}
        self._virtual_time = 0.0

    def in_order(self, tenants: Iterable[str]) -> list[str]:
        return sorted(tenants, key=self._start)

    def charge(self, tenant: str, tokens: float) -> None:
        start = self._start(tenant)
        self._served[tenant] = start + tokens
        self._virtual_time = max(self._virtual_time, start)

    def reset(self) -> None:
        """For when nobody is waiting: what a tenant had to itself must not count against it."""
        self._served.clear()

    def _start(self, tenant: str) -> float:
        return max(self._served.get(tenant, -BURST_TOKENS), self._virtual_time - BURST_TOKENS)


class FlowQueue(Generic[T]):
    """One tenant's items: self-clocked fair queueing, within strict priorities.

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


class FairQueue(Generic[T]):
    """A queue for each tenant. They take turns, however many flows each has."""

    def __init__(self) -> None:
        self.by_tenant = defaultdict[str, FlowQueue[T]](FlowQueue)
        self.turns = Turns()

    @property
    def tenants(self) -> list[str]:
        """Those with an item waiting."""
        return [tenant for tenant, queue in self.by_tenant.items() if queue]

    def append(self, item: T) -> None:
        self.by_tenant[item.flow.tenant].append(item)

    def popleft(self) -> T:
        return self.pop_batch(1)[0]

    def pop_batch(self, size: int) -> list[T]:
        """Takes up to `size` items, all of the tenant whose turn it is."""
        tenant = self.turns.in_order(self.tenants)[0]
        queue = self.by_tenant[tenant]
        batch = [queue.popleft() for _ in range(min(size, len(queue)))]
        self.turns.charge(tenant, sum(item.cost for item in batch))
        if not self:
            self.turns.reset()
        return batch

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.by_tenant.values())

    def __len__(self) -> int:
        return sum(map(len, self.by_tenant.values()))


class _Waiter(NamedTuple):
    flow: Flow
    granted: asyncio.Future[None]
    cost: int = TYPICAL_TOKENS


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
