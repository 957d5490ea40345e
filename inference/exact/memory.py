"""Memory on huge pages. Each pass reads all the weights, which small pages make slower."""

import contextlib
import math
import mmap

import numpy as np
from numpy.typing import NDArray

HUGE_PAGE = 2 << 20


def with_huge_pages(memory: mmap.mmap) -> mmap.mmap:
    """Asks for huge pages, where the system has them."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def zeros(*shape: int) -> NDArray[np.float32]:
    """A page-aligned array of zeros that takes no memory until it is written."""
    memory = mmap.mmap(-1, 4 * math.prod(shape), flags=mmap.MAP_PRIVATE)
    return np.ndarray(shape, np.float32, with_huge_pages(memory))


def wipe(*arrays: NDArray[np.float32]) -> None:
    """Zeroes the rows that are not zero already, so that those never written take no memory."""
    for array in arrays:
        rows = array.view(np.uint32).reshape(len(array), -1)
        rows[rows.any(axis=1)] = 0
