"""Writes SmolLM2 or Granite in llama.cpp's format, from the same files that the engine reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from inference.model.architecture import read_architecture
from inference.model.files import ModelFiles
from inference.model.tensors import Safetensors, Tensor, widen

FORMATS = ("F16", "Q8_0")


def write_gguf(files: ModelFiles, weight_format: str, path: Path) -> Path:
    shape = read_architecture(files.name, files.config)
    is_granite = files.config["model_type"].startswith("granite")
    writer = gguf.GGUFWriter(path, "granite" if is_granite else "llama")
    if is_granite:
        writer.add_embedding_scale(shape.embedding_multiplier)
        writer.add_attention_scale(shape.query_multiplier)
        writer.add_residual_scale(shape.residual_multiplier)
        writer.add_logit_scale(shape.logits_divisor)
    writer.add_context_length(shape.context_length)
    writer.add_embedding_length(shape.hidden_size)
    writer.add_feed_forward_length(shape.mlp_size)
    writer.add_block_count(shape.num_layers)
    writer.add_head_count(shape.num_heads)
    writer.add_head_count_kv(shape.num_kv_heads)
    writer.add_rope_dimension_count(shape.head_size)
    writer.add_rope_freq_base(shape.rotary_base)
    writer.add_layer_norm_rms_eps(shape.epsilon)
    _add_tokenizer(writer, files, "dbrx" if is_granite else "smollm")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.num_layers)
    for name, stored in _named_as_in_llama(files):
        tensor = widen(stored)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor = _interleave_halves(tensor, shape.head_size)
        kind = gguf.GGMLQuantizationType[weight_format if tensor.ndim == 2 else "F32"]
        renamed = str(names.get_name(name, try_suffixes=[".weight"]))
        writer.add_tensor(renamed, gguf.quants.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _named_as_in_llama(files: ModelFiles) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in Safetensors(files.weights).items():
        if "shared_mlp.input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(tensor, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


def _interleave_halves(weights: Tensor, head_size: int) -> Tensor:
    """llama.cpp rotates neighbouring dimensions, where transformers pairs a head's two halves."""
    return (
        weights.reshape(-1, 2, head_size // 2, weights.shape[1])
        .swapaxes(1, 2)
        .reshape(weights.shape)
    )


def _add_tokenizer(writer: Any, files: ModelFiles, splitter: str) -> None:
    tokenizer = json.loads((files.folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(files.config["bos_token_id"])
    writer.add_eos_token_id(files.config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(files.chat_template)
