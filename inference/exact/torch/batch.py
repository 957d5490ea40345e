"""The rows of one pass as tensors of indices, with sequences grouped to attend at once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from inference.exact.target import PAGE_TOKENS
from inference.exact.transformer import TokenBatch

RUN_SCORES = 1 << 21
"""The most tokens times positions in one run, which bounds the memory of a long prompt's scores."""


class Run(NamedTuple):
    """Consecutive tokens of one sequence."""

    rows: range
    pages: Sequence[int]


class RunGroup(NamedTuple):
    """Runs of like size. Each is padded by repeating its last row, and its last page."""

    rows: Tensor
    """[run][token]"""
    pages: Tensor
    """[run][page]"""
    visible: Tensor
    """[run][token][position]"""


class Batch(NamedTuple):
    tokens: Tensor
    positions: Tensor
    row_pages: Tensor
    """The page that takes each row's keys and values."""
    wanted: Tensor
    groups: list[RunGroup]


def build_batch(chunks: Sequence[TokenBatch], device: torch.device) -> Batch:
    rows = [
        (token, position, chunk.pages[position // PAGE_TOKENS])
        for chunk in chunks
        for position, token in enumerate(chunk.tokens, start=chunk.position)
    ]
    tokens, positions, row_pages = torch.tensor(rows, device=device).unbind(1)

    wanted: list[int] = []
    alike: dict[tuple[int, int], list[Run]] = defaultdict(list)
    for chunk, end in zip(chunks, accumulate(len(c.tokens) for c in chunks), strict=True):
        wanted += range(end - chunk.num_wanted, end)
        length = max(1, RUN_SCORES // (chunk.position + len(chunk.tokens)))
        for start in range(end - len(chunk.tokens), end, length):
            own = range(start, min(end, start + length))
            pages = chunk.pages[: rows[own[-1]][1] // PAGE_TOKENS + 1]
            alike[len(own).bit_length(), len(pages).bit_length()].append(Run(own, pages))

    groups = []
    for runs in alike.values():
        count = max(1, RUN_SCORES // (len(runs[0].rows) * len(runs[0].pages) * PAGE_TOKENS))
        groups += [_group(runs[i : i + count], positions) for i in range(0, len(runs), count)]
    return Batch(tokens, positions, row_pages, tokens.new_tensor(wanted), groups)


def _group(runs: Sequence[Run], positions: Tensor) -> RunGroup:
    def padded(lists: Sequence[Sequence[int]]) -> Tensor:
        longest = max(map(len, lists))
        return positions.new_tensor([[*one, *[one[-1]] * (longest - len(one))] for one in lists])

    rows, pages = padded([run.rows for run in runs]), padded([run.pages for run in runs])
    cached = torch.arange(pages.shape[1] * PAGE_TOKENS, device=pages.device)
    return RunGroup(rows, pages, cached <= positions[rows, None])
