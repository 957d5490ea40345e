"""The file in which a back end keeps a model's arrays, ready to be mapped."""

import hashlib
import json
import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from inference.exact.memory import HUGE_PAGE, with_huge_pages
from inference.host.disk_cache import file_sha256
from inference.model.tensors import Tensor

ALIGNMENT = 128


def write_packed(file: BinaryIO, arrays: Iterable[tuple[str, Tensor]]) -> None:
    """Writes the aligned arrays, a JSON index, the index's offset, and the SHA-256 of all that."""
    index, pending, digest = {}, bytearray(), hashlib.sha256()
    for name, array in arrays:
        pending += bytes(-len(pending) % ALIGNMENT)
        index[name] = array.shape, array.dtype.str, file.tell() + len(pending)
        pending += np.ascontiguousarray(array).data
        # Linux keeps what is written in whole huge pages as such, and those are quicker to read.
        whole = len(pending) - len(pending) % HUGE_PAGE
        with memoryview(pending)[:whole] as pages:
            file.write(pages)
            digest.update(pages)
        del pending[:whole]
    offset = file.tell() + len(pending)
    digest.update(end := pending + json.dumps(index).encode() + offset.to_bytes(8, "little"))
    file.write(end + digest.digest())


def map_packed(path: Path) -> dict[str, Tensor]:
    """Maps a packed file, so that processes share it. Raises ValueError if it is damaged."""
    with path.open("rb") as file:
        content = with_huge_pages(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    # The record names the model's own files, so weights that differ from them must never run.
    if file_sha256(path, skip_last=32) != content[-32:].hex():
        raise ValueError("damaged weights")
    index = json.loads(content[int.from_bytes(content[-40:-32], "little") : -40])
    return {
        name: np.ndarray(shape, dtype, content, offset)
        for name, (shape, dtype, offset) in index.items()
    }
