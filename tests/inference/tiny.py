"""Tiny seeded models, written as a folder that the engine and transformers can both load."""

import hashlib
import json
from pathlib import Path

import numpy as np

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
MERGES = ("t h", "th e", "i n", "e r", "a n", "o n", "a l", "t o", "Ġ t", "Ġ a", '" :', '" ,')
VOCABULARY_SIZE = len(CONTROL_TOKENS) + 256 + len(MERGES)

CLASSES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
    "granite": "GraniteForCausalLM",
    "granitemoehybrid": "GraniteMoeHybridForCausalLM",
}
MULTIPLIERS = {
    "embedding_multiplier": 12,
    "attention_multiplier": 0.11,
    "residual_multiplier": 0.263,
    "logits_scaling": 3,
}
FAMILY_SETTINGS = {
    "smollm3": {"no_rope_layer_interval": 2, "pad_token_id": 0},
    "granite": MULTIPLIERS,
    "granitemoehybrid": {
        **MULTIPLIERS,
        "layer_types": ["attention", "attention"],
        "num_local_experts": 0,
        "position_embedding_type": "rope",
        "shared_intermediate_size": 40,
    },
}


def tiny_model(
    folder: Path, *, seed=0, family="llama", dtype="BF16", shards=1, template=CHATML, **config
) -> Path:
    """Writes a model with a byte-complete tokenizer. Further keywords go into config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    config = tiny_config(family, **config)
    tokenizer_config = {
        "chat_template": template,
        "eos_token": "<|im_end|>",
        "tokenizer_class": "PreTrainedTokenizerFast",
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tiny_tokenizer()))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    write_weights(folder, tiny_tensors(config, seed, dtype), dtype, shards)
    return folder


def tiny_config(family="llama", **changes):
    return {
        "architectures": [CLASSES[family]],
        "model_type": family,
        "vocab_size": VOCABULARY_SIZE,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "hidden_act": "silu",
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "bos_token_id": 1,
        "eos_token_id": 2,
        **FAMILY_SETTINGS.get(family, {}),
    } | changes


def tiny_tensors(config, seed=0, dtype="BF16"):
    """Weights as safetensors stores them. They come from SHAKE-256, so are the same everywhere."""
    tensors = {}
    for name, shape in tensor_shapes(config).items():
        noise = hashlib.shake_256(f"{seed} {name}".encode()).digest(2 * int(np.prod(shape)))
        uniform = np.frombuffer(noise, "<i2").reshape(shape) / 32768
        if "norm" in name:
            values = (1 + uniform / 4).astype("<f4")
        else:
            values = (uniform * 2.5 / np.sqrt(shape[-1])).astype("<f4")
        tensors[name] = {
            "BF16": (values.view("<u4") >> 16).astype("<u2"),
            "F16": values.astype("<f2"),
            "F32": values,
        }[dtype]
    return tensors


def tensor_shapes(config):
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    attention_bias = config.get("attention_bias", False)
    qkv_bias = attention_bias or config["model_type"] == "qwen2"
    mlp_bias = config.get("mlp_bias", False)
    projections = {
        "self_attn.q_proj": (queries, hidden, qkv_bias),
        "self_attn.k_proj": (keys, hidden, qkv_bias),
        "self_attn.v_proj": (keys, hidden, qkv_bias),
        "self_attn.o_proj": (hidden, queries, attention_bias),
    }
    if shared := config.get("shared_intermediate_size"):
        projections["shared_mlp.input_linear"] = (2 * shared, hidden, False)
        projections["shared_mlp.output_linear"] = (hidden, shared, False)
    else:
        projections["mlp.gate_proj"] = projections["mlp.up_proj"] = (inner, hidden, mlp_bias)
        projections["mlp.down_proj"] = (hidden, inner, mlp_bias)
    norms = {"input_layernorm": hidden, "post_attention_layernorm": hidden}
    if config["model_type"] == "qwen3":
        norms |= {"self_attn.q_norm": head, "self_attn.k_norm": head}

    shapes = {
        "model.embed_tokens.weight": (config["vocab_size"], hidden),
        "model.norm.weight": (hidden,),
    }
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], hidden)
    for layer in range(config["num_hidden_layers"]):
        for name, size in norms.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = (size,)
        for name, (outputs, inputs, bias) in projections.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = (outputs, inputs)
            if bias:
                shapes[f"model.layers.{layer}.{name}.bias"] = (outputs,)
    return shapes


def write_weights(folder, tensors, dtype, shards=1):
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return
    files = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    places = {name: files[index % shards] for index, name in enumerate(tensors)}
    for file in files:
        shard = {name: tensor for name, tensor in tensors.items() if places[name] == file}
        write_safetensors(folder / file, shard, dtype)
    index = {"metadata": {}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def write_safetensors(path, tensors, dtype):
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, tensor in tensors.items():
        offsets = [offset, offset := offset + tensor.nbytes]
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    data = b"".join(tensor.tobytes() for tensor in tensors.values())
    path.write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


def tiny_tokenizer():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    tokens = [*CONTROL_TOKENS, *alphabet, *(merge.replace(" ", "") for merge in MERGES)]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": token, "special": True, **flags}
            for index, token in enumerate(CONTROL_TOKENS)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": MERGES,
        },
    }
