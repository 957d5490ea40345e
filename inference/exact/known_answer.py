"""The start-up test that refuses a machine whose arithmetic is not the specification's."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inference.errors import InferenceError
from inference.exact.target import PAGE_TOKENS
from inference.exact.transformer import Backend, TokenBatch
from inference.model.architecture import Architecture
from inference.model.tensors import STORAGE, Tensor
from onrecord.errors import Code


class KnownAnswer(NamedTuple):
    architecture: Architecture
    tokens: list[int]
    digest: str
    """SHA-256 of the oracle's logits."""


_FIRST = Architecture(
    vocabulary_size=40,
    hidden_size=48,
    mlp_size=48,
    num_layers=2,
    num_heads=2,
    num_kv_heads=1,
    head_size=24,
    context_length=64,
    epsilon=1e-5,
    rotary_base=10_000.0,
    has_head_norms=True,
    ties_embeddings=True,
)
KNOWN_ANSWERS = {
    1: KnownAnswer(
        _FIRST,
        [7 * index % 40 for index in range(37)],
        "f1dad63d7de91578791d8bfda9f9d0690972a91037b5af9be6dcf2f5f22ad7c7",
    ),
    # Two sizes of Hadamard block, more positions than one sum takes, and an inexact division.
    2: KnownAnswer(
        replace(_FIRST, mlp_size=120, context_length=160, logits_divisor=3.0),
        [7 * index % 40 for index in range(140)],
        "abc25ad509f557fd73ef38b00936d4401cfddc5c6b03087ab592c4e64d99a369",
    ),
}
"""By numerics version."""


def tensors(shape: Architecture, weight_type: str) -> dict[str, Tensor]:
    """The test model's weights: multiples of 1/512, which every weight type holds exactly."""
    layer = {f"self_attn.{name}_proj": (48, 48) for name in "qo"}
    layer |= {f"self_attn.{name}_proj": (24, 48) for name in "kv"}
    layer |= {f"mlp.{name}_proj": (shape.mlp_size, 48) for name in ("gate", "up")}
    layer["mlp.down_proj"] = 48, shape.mlp_size
    norms = {"input_layernorm": (48,), "post_attention_layernorm": (48,)}
    norms |= {"self_attn.q_norm": (24,), "self_attn.k_norm": (24,)}
    sizes = {f"layers.{i}.{name}": size for i in (0, 1) for name, size in (layer | norms).items()}

    made = {}
    for name, size in (sizes | {"embed_tokens": (40, 48), "norm": (48,)}).items():
        noise = np.frombuffer(hashlib.shake_256(name.encode()).digest(math.prod(size)), np.int8)
        values = (noise / (64 if "norm" in name else 512)).astype(np.float32).reshape(size)
        narrowed = values.view(np.uint32) >> 16 if weight_type == "bfloat16" else values
        made[f"model.{name}.weight"] = narrowed.astype(STORAGE.get(weight_type, np.float32))
    return made


def known_answer_test(backend: Backend) -> Callable[[], None]:
    """Returns a test that each thread must run: rounding and flush modes are set per thread."""
    shape, tokens, digest = KNOWN_ANSWERS[backend.numerics]
    packed = dict(backend.pack(shape, tensors(shape, backend.weight_type)))
    pages = range(shape.context_length // PAGE_TOKENS)

    def check() -> None:
        transformer = backend.build(shape, packed, num_pages=len(pages), max_rows=len(tokens))
        found = hashlib.sha256()
        for position, chunk in ((0, tokens[:-1]), (len(tokens) - 1, tokens[-1:])):  # Then decode.
            logits = transformer.forward([TokenBatch(chunk, position, pages, len(chunk))])
            found.update(logits.tobytes())
        if found.hexdigest() != digest or not backend.keeps_subnormals():
            raise InferenceError(
                Code.UNSUPPORTED_MACHINE,
                f"this machine ({backend.hardware}) failed the known-answer test, so its answers "
                "could not be replayed elsewhere. A library built with fast-math may have changed "
                "the floating-point mode of the process; otherwise use another machine.",
            )

    return check
