"""The shape of a Llama, Qwen2 or Qwen3 model, read from its config.json."""

from dataclasses import dataclass
from typing import Any

from inference.errors import InferenceError
from onrecord.errors import Code

FAMILIES = ("llama", "qwen2", "qwen3")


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


def read_architecture(name: str, config: dict[str, Any]) -> Architecture:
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
        "It runs unquantised Llama, Qwen2 and Qwen3 models in safetensors files.",
    )


def _read(config: dict[str, Any]) -> Architecture:
    family = config["model_type"]
    if family not in FAMILIES:
        raise ValueError(f"its model type is {family!r}")
    if config.get("quantization_config"):
        raise ValueError("it is quantised")
    if config.get("use_sliding_window"):
        raise ValueError("it uses sliding-window attention")
    if (activation := config.get("hidden_act", "silu")) != "silu":
        raise ValueError(f"its activation is {activation!r}")

    # transformers 5 moved the rotary settings into one dictionary.
    rotary = config | (config.get("rope_scaling") or config.get("rope_parameters") or {})
    heads = _size(config, "num_attention_heads")
    head_size = 128 if family == "qwen3" else _size(config, "hidden_size") // heads
    architecture = Architecture(
        vocabulary_size=_size(config, "vocab_size"),
        hidden_size=_size(config, "hidden_size"),
        mlp_size=_size(config, "intermediate_size"),
        num_layers=_size(config, "num_hidden_layers"),
        num_heads=heads,
        num_kv_heads=_size(config, "num_key_value_heads", heads),
        head_size=_size(config, "head_dim", head_size),
        context_length=_size(config, "max_position_embeddings"),
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        rotary_base=float(rotary.get("rope_theta", 10_000)),
        rotary_scaling=_rotary_scaling(rotary),
        has_head_norms=family == "qwen3",
        ties_embeddings=bool(config.get("tie_word_embeddings", False)),
    )
    if heads % architecture.num_kv_heads or architecture.head_size % 2:
        raise ValueError("its heads do not divide evenly")
    if not architecture.rotary_base > 1:
        raise ValueError(f"its rope_theta is {architecture.rotary_base}")
    return architecture


def _size(config: dict[str, Any], key: str, default: int | None = None) -> int:
    size = config[key] if default is None else config.get(key) or default
    if not isinstance(size, int) or size < 1:
        raise ValueError(f"its {key} is {size!r}")
    return size


def _rotary_scaling(rotary: dict[str, Any]) -> RotaryScaling | None:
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
