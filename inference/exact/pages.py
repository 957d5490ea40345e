"""Who holds which page of the key-value cache, and which prompts the pages remember.

Remembered pages form a tree: each is a child of the page that came before it in its prompt.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from inference.exact.layout import PAGE_TOKENS
from inference.prefixes import common_prefix

IDLE_SHARE = 0.25
"""Once idle pages take this much of the budget, they are reused before any fresh memory."""


@dataclass(eq=False)
class CachePage:
    number: int
    holders: int = 1
    parent: "CachePage | None" = None
    tokens: tuple[int, ...] = ()
    children: "dict[tuple[int, ...], CachePage]" = field(default_factory=dict)


@dataclass
class Lease:
    """A sequence's pages. All it can need are promised at once, so it is never stopped for room."""

    pages: list[CachePage]
    max_pages: int
    cached_tokens: int
    num_remembered: int
    root: CachePage
    """Of the tree that it began in. After `forget`, that is no longer the pool's."""


class PagePool:
    def __init__(self, cache: NDArray[np.float32]) -> None:
        self._cache = cache
        self._root = CachePage(-1)
        self._free = list(reversed(range(len(cache))))
        self._written: set[int] = set()
        self._num_promised = 0
        self._idle: dict[CachePage, None] = {}
        """Remembered and not held, the longest unused first. A child precedes its parent."""

    def lease(self, prompt: Sequence[int], length: int) -> Lease | None:
        """Room for `length` tokens, if there is any, holding what is known of the prompt."""
        known = tuple(prompt[:-1])  # The last token always runs, since its logits are needed.
        pages, parent = [], self._root
        while len(known) >= PAGE_TOKENS and (page := parent.children.get(known[:PAGE_TOKENS])):
            pages.append(parent := page)
            known = known[PAGE_TOKENS:]

        shared, max_pages = len(pages), math.ceil(length / PAGE_TOKENS)
        unheld = len(self._free) + len(self._idle) - sum(page in self._idle for page in pages)
        if max_pages - shared > unheld - self._num_promised:
            return None
        self._num_promised += max_pages - shared
        for page in pages:
            self._hold(page)

        # The page where this prompt parts from the others is copied, not shared.
        likest = max(
            parent.children.values(), key=lambda p: common_prefix(p.tokens, known), default=None
        )
        copied = common_prefix(likest.tokens, known) if likest else 0
        if likest and copied:
            pages.append(self._take())
            self._cache[pages[-1].number] = self._cache[likest.number]
        return Lease(pages, max_pages, shared * PAGE_TOKENS + copied, shared, self._root)

    def cover(self, lease: Lease, length: int) -> list[int]:
        """The numbers of the lease's pages, which are now enough for `length` tokens."""
        while len(lease.pages) < min(lease.max_pages, math.ceil(length / PAGE_TOKENS)):
            lease.pages.append(self._take())
        return [page.number for page in lease.pages]

    def remember(self, lease: Lease, prompt: Sequence[int], computed: int) -> None:
        """Offers later prompts the pages of this one that are complete by now."""
        if lease.root is not self._root:
            return
        ready = math.ceil(len(prompt) / PAGE_TOKENS)
        if computed < len(prompt):
            ready = computed // PAGE_TOKENS
        for index in range(lease.num_remembered, ready):
            parent, page = lease.pages[index - 1] if index else self._root, lease.pages[index]
            tokens = tuple(prompt[index * PAGE_TOKENS : (index + 1) * PAGE_TOKENS])
            twin = parent.children.setdefault(tokens, page)
            if twin is page:
                page.parent, page.tokens = parent, tokens
            elif len(tokens) == PAGE_TOKENS:  # Another sequence got there first, to the same bits.
                self._hold(twin)
                self._free.append(page.number)
                lease.pages[index] = twin
        lease.num_remembered = max(lease.num_remembered, ready)

    def release(self, lease: Lease) -> None:
        self._num_promised -= lease.max_pages - len(lease.pages)
        for page in reversed(lease.pages):
            page.holders -= 1
            if page.holders:
                continue
            if lease.root is not self._root:
                self._zero(page.number)
                self._free.append(page.number)
            elif page.parent:
                self._idle[page] = None
            else:
                self._free.append(page.number)

    def forget(self) -> None:
        """Zeroes the pages that nobody holds. The others are zeroed on release."""
        self._root = CachePage(-1)
        self._free += [page.number for page in self._idle]
        self._idle.clear()
        for number in self._written.intersection(self._free):
            self._zero(number)

    def _hold(self, page: CachePage) -> None:
        page.holders += 1
        self._idle.pop(page, None)

    def _take(self) -> CachePage:
        self._num_promised -= 1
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
