"""Tensors in safetensors files, read one at a time so that a large model never sits in memory."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.errors import InferenceError
from onrecord.errors import Code

Tensor = NDArray[Any]
Tensors = Mapping[str, Tensor]

# NumPy has no bfloat16, so its bits travel as uint16.
STORAGE: dict[str, np.dtype[Any]] = {
    "bfloat16": np.dtype("<u2"),
    "float16": np.dtype("<f2"),
    "float32": np.dtype("<f4"),
}
WEIGHT_TYPES = {"BF16": "bfloat16", "F16": "float16", "F32": "float32"}


def widen(tensor: Tensor) -> NDArray[np.float32]:
    """Converts a tensor to float32 without loss."""
    if tensor.dtype == STORAGE["bfloat16"]:
        return (tensor.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return tensor.astype(np.float32, copy=False)


@dataclass(frozen=True)
class Entry:
    path: Path
    offset: int
    shape: tuple[int, ...]
    weight_type: str


class Safetensors(Mapping[str, Tensor]):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._entries = {name: entry for path in paths for name, entry in _read_header(path)}

    @property
    def weight_type(self) -> str:
        """The narrowest type that holds every matrix exactly."""
        types = {entry.weight_type for entry in self._entries.values() if len(entry.shape) == 2}
        return types.pop() if len(types) == 1 else "float32"

    def __getitem__(self, name: str) -> Tensor:
        entry = self._entries[name]
        dtype, count = STORAGE[entry.weight_type], math.prod(entry.shape)
        return np.fromfile(entry.path, dtype, count, offset=entry.offset).reshape(entry.shape)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _read_header(path: Path) -> Iterator[tuple[str, Entry]]:
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            if start > size:
                raise ValueError("it has no header")
            header = json.loads(file.read(start - 8))
        header.pop("__metadata__", None)
        for name, described in header.items():
            if not (weight_type := WEIGHT_TYPES.get(described["dtype"])):
                raise InferenceError(
                    Code.UNSUPPORTED_MODEL,
                    f"{path} holds {name} as {described['dtype']}. Use BF16, F16 or F32 weights.",
                )
            shape, offset = tuple(described["shape"]), start + described["data_offsets"][0]
            if offset + math.prod(shape) * STORAGE[weight_type].itemsize > size:
                raise ValueError("it is cut short")
            yield name, Entry(path, offset, shape, weight_type)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InferenceError(
            Code.MODEL_UNAVAILABLE,
            f"{path} is not a whole safetensors file ({error}). Fetch it again.",
        ) from error
