"""The paged key-value cache: page allocation, reference counts and prefix caching.

Cached pages form a prefix tree for each tenant. A page is a child of the one before it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from inference.exact.target import PAGE_TOKENS
from inference.prefixes import common_prefix

IDLE_SHARE = 0.25
"""Once idle pages take this much of the budget, they are reused before any fresh memory."""


@dataclass(eq=False)
class CachePage:
    number: int
    ref_count: int = 1
    parent: "CachePage | None" = None
    tokens: tuple[int, ...] = ()
    children: "dict[tuple[int, ...], CachePage]" = field(default_factory=dict)


@dataclass
class Allocation:
    """A sequence's pages. All that it may need are reserved at once, so it is never preempted."""

    pages: list[CachePage]
    max_pages: int
    cached_tokens: int
    num_cached_pages: int
    root: CachePage
    """The root of its tenant's prefix tree at allocation. After `forget`, there is a new one."""
    tenant: str


class PagePool:
    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self._roots: dict[str, CachePage] = {}
        self._free = list(reversed(range(len(cache))))
        self._written: set[int] = set()
        self._num_reserved = 0
        self._idle: dict[CachePage, None] = {}
        """Cached, unreferenced pages, least recently used first. A child precedes its parent."""

    def allocate(self, prompt: Sequence[int], length: int, tenant: str = "") -> Allocation | None:
        """Reserves pages for `length` tokens, reusing any cached prefix. None if full."""
        known = tuple(prompt[:-1])  # The last token always runs, since its logits are needed.
        root = self._roots.setdefault(tenant, CachePage(-1))
        pages, parent = [], root
        while len(known) >= PAGE_TOKENS and (page := parent.children.get(known[:PAGE_TOKENS])):
            pages.append(parent := page)
            known = known[PAGE_TOKENS:]

        shared, max_pages = len(pages), math.ceil(length / PAGE_TOKENS)
        available = len(self._free) + len(self._idle) - sum(page in self._idle for page in pages)
        if max_pages - shared > available - self._num_reserved:
            return None
        self._num_reserved += max_pages - shared
        for page in pages:
            self._retain(page)

        # The page in which this prompt diverges from the cached ones is copied, not shared.
        closest = max(
            parent.children.values(), key=lambda p: common_prefix(p.tokens, known), default=None
        )
        copied = common_prefix(closest.tokens, known) if closest else 0
        if closest and copied:
            pages.append(self._take_page())
            self._cache[pages[-1].number] = self._cache[closest.number]
        return Allocation(pages, max_pages, shared * PAGE_TOKENS + copied, shared, root, tenant)

    def grow(self, allocation: Allocation, length: int) -> list[int]:
        """Grows the allocation to hold `length` tokens, and returns its page numbers."""
        while len(allocation.pages) < min(allocation.max_pages, math.ceil(length / PAGE_TOKENS)):
            allocation.pages.append(self._take_page())
        return [page.number for page in allocation.pages]

    def cache_prefix(self, allocation: Allocation, prompt: Sequence[int], computed: int) -> None:
        """Adds the prompt's completed pages to the prefix tree."""
        if self._is_forgotten(allocation):
            return
        ready = math.ceil(len(prompt) / PAGE_TOKENS)
        if computed < len(prompt):
            ready = computed // PAGE_TOKENS
        for index in range(allocation.num_cached_pages, ready):
            parent = allocation.pages[index - 1] if index else allocation.root
            page = allocation.pages[index]
            tokens = tuple(prompt[index * PAGE_TOKENS : (index + 1) * PAGE_TOKENS])
            existing = parent.children.setdefault(tokens, page)
            if existing is page:
                page.parent, page.tokens = parent, tokens
            elif len(tokens) == PAGE_TOKENS:  # Another sequence got there first, to the same bits.
                self._retain(existing)
                self._free.append(page.number)
                allocation.pages[index] = existing
        allocation.num_cached_pages = max(allocation.num_cached_pages, ready)

    def release(self, allocation: Allocation) -> None:
        self._num_reserved -= allocation.max_pages - len(allocation.pages)
        for page in reversed(allocation.pages):
            page.ref_count -= 1
            if page.ref_count:
                continue
            if self._is_forgotten(allocation):
                self._zero(page.number)
                self._free.append(page.number)
            elif page.parent:
                self._idle[page] = None
            else:
                self._free.append(page.number)

    def forget(self) -> None:
        """Zeroes the unreferenced pages. The others are zeroed on release."""
        self._roots.clear()
        self._free += [page.number for page in self._idle]
        self._idle.clear()
        for number in self._written.intersection(self._free):
            self._zero(number)

    def _is_forgotten(self, allocation: Allocation) -> bool:
        return allocation.root is not self._roots.get(allocation.tenant)

    def _retain(self, page: CachePage) -> None:
        page.ref_count += 1
        self._idle.pop(page, None)

    def _take_page(self) -> CachePage:
        self._num_reserved -= 1
        is_fresh = bool(self._free) and self._free[-1] not in self._written
        if not self._free or (is_fresh and len(self._idle) > IDLE_SHARE * len(self._cache)):
            oldest = next(iter(self._idle))
            del self._idle[oldest]
            if oldest.parent:
                del oldest.parent.children[oldest.tokens]
            return CachePage(oldest.number)
        self._written.add(number := self._free.pop())
        return CachePage(number)

    def _zero(self, number: int) -> None:
        self._cache[number] = 0
        self._written.discard(number)
