"""Rearranges a model's tensors into the panels that the kernels read (see layout.py).

Padding only ever adds fma(0, 0, sum) to a chain, which changes nothing.
"""

import hashlib
import json
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from inference.errors import InferenceError
from inference.exact.layout import padded
from inference.exact.memory import HUGE_PAGE, with_huge_pages
from inference.exact.target import LANES
from inference.host.disk_cache import file_sha256
from inference.model.architecture import Architecture
from inference.model.tensors import STORAGE, Tensor, Tensors, widen
from onrecord.errors import Code

Packed = Iterator[tuple[str, Tensor]]

ALIGNMENT = 128


def pack(architecture: Architecture, tensors: Tensors, weight_type: str) -> Packed:
    """Yields the packed arrays by name, in the order in which a pass reads them."""
    packer = Packer(architecture, tensors, weight_type)
    shape = architecture.vocabulary_size, architecture.hidden_size
    yield from packer.matrix("embedding", *packer.linear("model.embed_tokens", *shape))
    for index in range(architecture.num_layers):
        yield from ((f"{index}.{name}", array) for name, array in packer.layer(index))
    yield "final_gain", packer.gain("model.norm")
    if not architecture.ties_embeddings:
        yield from packer.matrix("unembedding", *packer.linear("lm_head", *shape))


class Packer:
    def __init__(self, architecture: Architecture, tensors: Tensors, weight_type: str) -> None:
        self.architecture, self.tensors, self.weight_type = architecture, tensors, weight_type

    def layer(self, index: int) -> Packed:
        shape, prefix = self.architecture, f"model.layers.{index}"
        hidden, head = shape.hidden_size, shape.head_size
        heads = {"q": shape.num_heads, "k": shape.num_kv_heads, "v": shape.num_kv_heads}

        yield "attention_gain", self.gain(f"{prefix}.input_layernorm")
        qkv = [self.linear(f"{prefix}.self_attn.{n}_proj", heads[n] * head, hidden) for n in heads]
        weights, bias = (np.concatenate(parts) for parts in zip(*qkv, strict=True))
        yield from self.matrix("qkv", pad_heads(weights, head), pad_heads(bias, head))

        gains = np.ones(2 * head, np.float32)
        if shape.has_head_norms:
            norms = [self.tensor(f"{prefix}.self_attn.{n}_norm.weight", head) for n in "qk"]
            gains = np.concatenate([widen(norm) for norm in norms])
        yield "head_gains", pad_heads(gains, head)

        weights, bias = self.linear(f"{prefix}.self_attn.o_proj", hidden, shape.num_heads * head)
        yield from self.matrix("output", pad_heads(weights.T, head).T, bias)
        yield "mlp_gain", self.gain(f"{prefix}.post_attention_layernorm")
        yield from self.mlp(prefix)

    def mlp(self, prefix: str) -> Packed:
        hidden, mlp = self.architecture.hidden_size, self.architecture.mlp_size
        if self.architecture.has_fused_mlp:
            weights, bias = self.linear(f"{prefix}.shared_mlp.input_linear", 2 * mlp, hidden)
            gate, up = (weights[:mlp], bias[:mlp]), (weights[mlp:], bias[mlp:])
            down = self.linear(f"{prefix}.shared_mlp.output_linear", hidden, mlp)
        else:
            gate, up = (self.linear(f"{prefix}.mlp.{n}_proj", mlp, hidden) for n in ("gate", "up"))
            down = self.linear(f"{prefix}.mlp.down_proj", hidden, mlp)
        yield from self.matrix("gate", *gate)
        yield from self.matrix("up", *up)
        yield from self.matrix("down", *down)

    def matrix(self, name: str, weights: Tensor, bias: Tensor) -> Packed:
        weights = pad(weights)
        panels: Tensor = weights.reshape(-1, LANES, weights.shape[1]).transpose(0, 2, 1)
        if self.weight_type == "bfloat16":
            # Lane i and lane i + LANES/2 share 32 bits; see vector.load.
            panels = panels.reshape(*panels.shape[:2], 2, LANES // 2).transpose(0, 1, 3, 2)
        yield name, np.ascontiguousarray(panels).reshape(len(panels), -1, LANES)
        # With -0 made +0, adding the bias also does the specification's "+ 0" after a chain.
        yield f"{name}.bias", pad(bias + np.float32(0))

    def linear(self, name: str, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
        weights = self.tensor(f"{name}.weight", outputs, inputs)
        if weights.dtype != STORAGE[self.weight_type]:
            weights = widen(weights)
        if f"{name}.bias" in self.tensors:
            return weights, widen(self.tensor(f"{name}.bias", outputs))
        return weights, np.zeros(outputs, np.float32)

    def gain(self, name: str) -> Tensor:
        return pad(widen(self.tensor(f"{name}.weight", self.architecture.hidden_size)))

    def tensor(self, name: str, *shape: int) -> Tensor:
        tensor = self.tensors.get(name)
        if tensor is None or tensor.shape != shape:
            found = "is missing" if tensor is None else f"has shape {tensor.shape}"
            problem = f"{found}, where config.json implies shape {shape}"
        elif tensor.dtype == np.float16 and not np.isfinite(tensor).all():
            problem = "holds an infinity or a NaN"  # Which not every CPU's kernels would widen.
        else:
            return tensor
        raise InferenceError(Code.UNSUPPORTED_MODEL, f"the tensor {name} {problem}")


def pad(tensor: Tensor) -> Tensor:
    widths = [(0, padded(size) - size) for size in tensor.shape]
    return np.pad(tensor, widths) if any(after for _, after in widths) else tensor


def pad_heads(tensor: Tensor, head_size: int) -> Tensor:
    """Pads each half of each head, along the first axis, to whole panels."""
    half, rest = head_size // 2, tensor.shape[1:]
    halves = tensor.reshape(-1, half, *rest)
    widths = [(0, 0), (0, padded(half) - half), *[(0, 0)] * len(rest)]
    return np.pad(halves, widths).reshape(-1, *rest)


def write_packed(file: BinaryIO, arrays: Iterable[tuple[str, Tensor]]) -> None:
    """Writes the aligned arrays, a JSON index, the index's offset, and the SHA-256 of all that."""
    index, pending, digest = {}, bytearray(), hashlib.sha256()
    for name, array in arrays:
        pending += bytes(-len(pending) % ALIGNMENT)
        index[name] = array.shape, array.dtype.str, file.tell() + len(pending)
        pending += array.data
        # Linux keeps what is written in whole huge pages as such, and those are quicker to read.
        whole = len(pending) - len(pending) % HUGE_PAGE
        file.write(pending[:whole])
        digest.update(pending[:whole])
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
