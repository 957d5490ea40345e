"""The start-up test that refuses a machine whose arithmetic is not the specification's."""

import hashlib
import math
from collections.abc import Callable

import numpy as np

from inference.errors import InferenceError
from inference.exact import target
from inference.exact.layout import PAGE_TOKENS
from inference.exact.packing import pack
from inference.exact.transformer import TokenBatch, Transformer
from inference.model.architecture import Architecture
from inference.model.tensors import STORAGE, Tensor
from onrecord.errors import Code

ARCHITECTURE = Architecture(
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
TOKENS = [7 * index % 40 for index in range(37)]
DIGEST = "f1dad63d7de91578791d8bfda9f9d0690972a91037b5af9be6dcf2f5f22ad7c7"
"""SHA-256 of the oracle's logits."""


def tensors(weight_type: str) -> dict[str, Tensor]:
    """The test model's weights: multiples of 1/512, which every weight type holds exactly."""
    layer = {f"self_attn.{name}_proj": (48, 48) for name in "qo"}
    layer |= {f"self_attn.{name}_proj": (24, 48) for name in "kv"}
    layer |= {f"mlp.{name}_proj": (48, 48) for name in ("gate", "up", "down")}
    norms = {"input_layernorm": (48,), "post_attention_layernorm": (48,)}
    norms |= {"self_attn.q_norm": (24,), "self_attn.k_norm": (24,)}
    shapes = {f"layers.{i}.{name}": size for i in (0, 1) for name, size in (layer | norms).items()}

    made = {}
    for name, shape in (shapes | {"embed_tokens": (40, 48), "norm": (48,)}).items():
        noise = np.frombuffer(hashlib.shake_256(name.encode()).digest(math.prod(shape)), np.int8)
        values = (noise / (64 if "norm" in name else 512)).astype(np.float32).reshape(shape)
        narrowed = values.view(np.uint32) >> 16 if weight_type == "bfloat16" else values
        made[f"model.{name}.weight"] = narrowed.astype(STORAGE[weight_type])
    return made


def known_answer_test(weight_type: str) -> Callable[[], None]:
    """Returns a test that each thread must run: rounding and flush modes are set per thread."""
    packed = dict(pack(ARCHITECTURE, tensors(weight_type), weight_type))
    pages = range(ARCHITECTURE.context_length // PAGE_TOKENS)

    def check() -> None:
        transformer = Transformer(
            ARCHITECTURE, packed, weight_type, num_pages=len(pages), max_rows=len(TOKENS)
        )
        logits = transformer.forward([TokenBatch(TOKENS, 0, pages, len(TOKENS))])
        if hashlib.sha256(logits.tobytes()).hexdigest() != DIGEST or _flushes_subnormals():
            raise InferenceError(
                Code.UNSUPPORTED_MACHINE,
                f"this machine ({target.CPU}) failed the known-answer test, so its answers could "
                "not be replayed elsewhere. A library built with fast-math may have changed the "
                "floating-point mode of the process; otherwise use another machine.",
            )

    return check


def _flushes_subnormals() -> bool:
    smallest = np.array([1], np.uint32).view(np.float32)
    return bool((smallest + smallest).view(np.uint32)[0] != 2)
