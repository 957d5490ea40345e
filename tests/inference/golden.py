"""Whole-model digests that every CPU must reproduce. Needs only NumPy and Numba.

python -m tests.inference.golden [NAME...]
"""

import hashlib
import platform
import sys

import numpy as np

from inference.exact import target
from inference.exact.known_answer import known_answer_test
from inference.exact.layout import PAGE_TOKENS
from inference.exact.packing import pack
from inference.exact.transformer import TokenBatch, Transformer
from inference.model.architecture import read_architecture
from inference.model.tensors import WEIGHT_TYPES
from tests.inference.tiny import tiny_config, tiny_tensors

LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
MODELS = {
    "llama": (tiny_config("llama", rope_scaling=LLAMA3_SCALING, tie_word_embeddings=True), "BF16"),
    "qwen2": (tiny_config("qwen2", num_attention_heads=6, num_key_value_heads=2), "F16"),
    "qwen3": (tiny_config("qwen3", head_dim=64, hidden_size=40), "F32"),
    "smollm3": (tiny_config("smollm3", tie_word_embeddings=True), "BF16"),
    "granite": (tiny_config("granitemoehybrid", tie_word_embeddings=True), "BF16"),
}
TOKENS = [index * index % 271 for index in range(70)]

# SHA-256 of the oracle's logits for TOKENS. They change only with the numerics version.
DIGESTS = {
    "llama": "5538ff6f76357b4cea3ea0beeff810f235669a69fbf25ec00e3f3932b640f7c7",
    "qwen2": "21d5362f8a0c897438998607b4031f07103242e0acbcee8d19292906685cd7b2",
    "qwen3": "fdae46d2352ed7b7b1c801fa58169f434b6ac359a04166c334caeba1be57402e",
    "smollm3": "7a7d1c151fcbeebf11b5011673f823df76477a3e02bab4c23d0756457ef7f017",
    "granite": "8a5c34c7620d69ab2607fa446ea86d253afaf91673769d84770049ad00711892",
}


def kernel_logits(architecture, tensors, dtype, tokens, *, chunks=(), threads=2):
    """A row for each token, computed in passes of the given sizes and then one for the rest."""
    weight_type = WEIGHT_TYPES[dtype]
    packed = dict(pack(architecture, tensors, weight_type))
    pages = list(reversed(range(len(tokens) // PAGE_TOKENS + 1)))
    transformer = Transformer(
        architecture, packed, weight_type, num_pages=len(pages), max_rows=len(tokens)
    )
    transformer.use_threads(threads, known_answer_test(weight_type))
    transformer.cache.fill(np.nan)  # Whatever an earlier sequence left must not matter.
    rows, position = [], 0
    for size in (*chunks, len(tokens)):
        if chunk := tokens[position : position + size]:
            rows.append(
                transformer.forward([TokenBatch(chunk, position, pages, len(chunk))]).copy()
            )
            position += size
    transformer.close()
    return np.concatenate(rows)


def digest(name, compute=None):
    config, dtype = MODELS[name]
    architecture, tensors = read_architecture(name, config), tiny_tensors(config, dtype=dtype)
    if compute:
        logits = compute(architecture, tensors, TOKENS)
    else:
        logits = kernel_logits(architecture, tensors, dtype, TOKENS, chunks=(1, 2, 5, 23, 1))
    return hashlib.sha256(logits.tobytes()).hexdigest()


def main(names):
    print(f"{platform.machine()} {target.CPU}, tiles of {target.TILE_ROWS}x{target.LANES}")
    wrong = False
    for name in names:
        found = digest(name)
        wrong |= found != DIGESTS[name]
        print(name, found, "ok" if found == DIGESTS[name] else "DIFFERS", flush=True)
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or MODELS))
