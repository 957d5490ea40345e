"""The shape of a model, read from its config.json.

Every family is Llama with a few differences. `FAMILIES` is the only place that knows a family's
name: the packer, the kernels and the oracle read `Architecture` alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inference.errors import InferenceError
from onrecord.errors import Code

Config = dict[str, Any]


@dataclass(frozen=True)
class RotaryScaling:
    """Llama 3's way of stretching the slow rotations over a longer context."""

    factor: float
    low_frequency_factor: float
    high_frequency_factor: float
    original_context_length: int


@dataclass(frozen=True)
class Architecture:
    vocabulary_size: int
    hidden_size: int
    mlp_size: int
    num_layers: int
    num_heads: int
    num_kv_heads: int
    head_size: int
    context_length: int
    epsilon: float
    rotary_base: float
    rotary_scaling: RotaryScaling | None = None
    has_head_norms: bool = False
    ties_embeddings: bool = False
    has_fused_mlp: bool = False
    """Whether the gate and up projections are stored as one matrix."""
    unrotated_layers: tuple[int, ...] = ()
    embedding_multiplier: float = 1.0
    attention_multiplier: float | None = None
    """None for the usual 1 / sqrt(head_size)."""
    residual_multiplier: float = 1.0
    logits_divisor: float = 1.0

    @property
    def query_multiplier(self) -> float:
        if self.attention_multiplier is None:
            return float(np.float32(1) / np.sqrt(np.float32(self.head_size)))
        return self.attention_multiplier


def read_architecture(name: str, config: Config) -> Architecture:
    """Reads config.json, and refuses any feature that the kernels do not implement."""
    try:
        return _read(config)
    except KeyError as error:
        reason = f"its config.json has no {error}"
    except (AttributeError, TypeError, ValueError, ZeroDivisionError) as error:
        reason = str(error)
    raise InferenceError(
        Code.UNSUPPORTED_MODEL,
        f"the exact engine cannot run {name}: {reason}. "
        "It runs unquantised Llama, Qwen2, Qwen3, SmolLM3 and dense Granite models in "
        "safetensors files.",
    )


def _read(config: Config) -> Architecture:
    family = config["model_type"]
    if family not in FAMILIES:
        raise ValueError(f"its model type is {family!r}")
    if config.get("quantization_config"):
        raise ValueError("it is quantised")
    if config.get("use_sliding_window"):
        raise ValueError("it uses sliding-window attention")
    if (activation := config.get("hidden_act", "silu")) != "silu":
        raise ValueError(f"its activation is {activation!r}")

    architecture = FAMILIES[family](config)
    if architecture.num_heads % architecture.num_kv_heads or architecture.head_size % 2:
        raise ValueError("its heads do not divide evenly")
    if not architecture.rotary_base > 1:
        raise ValueError(f"its rope_theta is {architecture.rotary_base}")
    return architecture


def _llama(config: Config) -> Architecture:
    # transformers 5 moved the rotary settings into one dictionary.
    rotary = config | (config.get("rope_scaling") or config.get("rope_parameters") or {})
    heads = _size(config, "num_attention_heads")
    return Architecture(
        vocabulary_size=_size(config, "vocab_size"),
        hidden_size=_size(config, "hidden_size"),
        mlp_size=_size(config, "intermediate_size"),
        num_layers=_size(config, "num_hidden_layers"),
        num_heads=heads,
        num_kv_heads=_size(config, "num_key_value_heads", heads),
        head_size=_size(config, "head_dim", _size(config, "hidden_size") // heads),
        context_length=_size(config, "max_position_embeddings"),
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        rotary_base=float(rotary.get("rope_theta", 10_000)),
        rotary_scaling=_rotary_scaling(rotary),
        ties_embeddings=bool(config.get("tie_word_embeddings", False)),
    )


def _qwen3(config: Config) -> Architecture:
    return replace(_llama(config), head_size=_size(config, "head_dim", 128), has_head_norms=True)


def _smollm3(config: Config) -> Architecture:
    llama = _llama({"rope_theta": 2e6, "tie_word_embeddings": True} | config)
    layers, interval = range(llama.num_layers), _size(config, "no_rope_layer_interval", 4)
    # Despite its name, the list has a 1 for each layer that rotates.
    rotates = config.get("no_rope_layers") or [(index + 1) % interval for index in layers]
    if len(rotates) < llama.num_layers:
        raise ValueError("its no_rope_layers does not list every layer")
    return replace(llama, unrotated_layers=tuple(index for index in layers if not rotates[index]))


def _granite(config: Config) -> Architecture:
    return replace(
        _llama(config),
        embedding_multiplier=float(config.get("embedding_multiplier", 1)),
        attention_multiplier=float(config.get("attention_multiplier", 1)),
        residual_multiplier=float(config.get("residual_multiplier", 1)),
        logits_divisor=float(config.get("logits_scaling", 1)),
    )


def _granite_4(config: Config) -> Architecture:
    if config["num_local_experts"]:
        raise ValueError("it is a mixture of experts")
    if not set(config["layer_types"]) <= {"attention", "full_attention"}:
        raise ValueError("it has Mamba layers")
    granite, rotates = _granite(config), config.get("position_embedding_type") == "rope"
    return replace(
        granite,
        mlp_size=_size(config, "shared_intermediate_size"),
        has_fused_mlp=True,
        unrotated_layers=() if rotates else tuple(range(granite.num_layers)),
    )


FAMILIES: dict[str, Callable[[Config], Architecture]] = {
    "llama": _llama,
    "qwen2": _llama,
    "qwen3": _qwen3,
    "smollm3": _smollm3,
    "granite": _granite,
    "granitemoehybrid": _granite_4,
}
"""The reader of each `model_type`."""


def _size(config: Config, key: str, default: int | None = None) -> int:
    size = config[key] if default is None else config.get(key) or default
    if not isinstance(size, int) or size < 1:
        raise ValueError(f"its {key} is {size!r}")
    return size


def _rotary_scaling(rotary: Config) -> RotaryScaling | None:
    if rotary.get("partial_rotary_factor", 1) != 1 or rotary.get("rope_interleaved"):
        raise ValueError("it rotates other pairs of dimensions than Llama does")
    kind = rotary.get("rope_type") or rotary.get("type") or "default"
    if kind == "default":
        return None
    if kind != "llama3":
        raise ValueError(f"its rotary scaling is {kind!r}")
    return RotaryScaling(
        factor=float(rotary["factor"]),
        low_frequency_factor=float(rotary["low_freq_factor"]),
        high_frequency_factor=float(rotary["high_freq_factor"]),
        original_context_length=_size(rotary, "original_max_position_embeddings"),
    )
