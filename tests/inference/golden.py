"""Whole-model digests that every CPU must reproduce. Needs only NumPy and Numba.

python -m tests.inference.golden [--numerics N] [NAME...]
"""

import argparse
import hashlib
import itertools
import platform
import sys
from functools import partial

import numpy as np

from inference.exact import target
from inference.exact.known_answer import known_answer_test
from inference.exact.numba.backend import numba_backend
from inference.exact.transformer import TokenBatch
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
TOKENS = {
    1: [index * index % 271 for index in range(70)],
    2: [index * index % 271 for index in range(270)],  # Three of attention's 32-bit sums.
}
CHUNKS = (1, 2, 5, 23, 1)

# SHA-256 of the oracles' logits for TOKENS, by numerics version. They never change.
DIGESTS = {
    1: {
        "llama": "5538ff6f76357b4cea3ea0beeff810f235669a69fbf25ec00e3f3932b640f7c7",
        "qwen2": "21d5362f8a0c897438998607b4031f07103242e0acbcee8d19292906685cd7b2",
        "qwen3": "fdae46d2352ed7b7b1c801fa58169f434b6ac359a04166c334caeba1be57402e",
        "smollm3": "7a7d1c151fcbeebf11b5011673f823df76477a3e02bab4c23d0756457ef7f017",
        "granite": "8a5c34c7620d69ab2607fa446ea86d253afaf91673769d84770049ad00711892",
    },
    2: {
        "llama": "b5d080f073b82ec01dc9eee73d9afaa5eca054d9e0fcfe2a174fd0b428fe0d29",
        "qwen2": "5cadb7a9b7de0005d3c24622df27500eef833bab6230c1b4989a0838c2ac54f9",
        "qwen3": "268f9ddbff0a4b8d3da513e96430f7788b565b3e762696f0272c8da5684a23ca",
        "smollm3": "b58990c93953d79a74d81dc96ca83c95bf83e2091ecd993e05b86db48b46f97b",
        "granite": "74584eed92173b76e719302fa0a85792d65431b78987f73a2ef29ccae67ed3c5",
    },
}


def backend_for(numerics, dtype):
    return numba_backend(WEIGHT_TYPES[dtype] if numerics == 1 else "int8")


def backend_logits(backend, architecture, tensors, tokens, *, chunks=(), threads=2):
    """A row for each token, computed in passes of the given sizes and then one for the rest."""
    packed = dict(backend.pack(architecture, tensors))
    pages = list(reversed(range(len(tokens) // target.PAGE_TOKENS + 1)))
    transformer = backend.build(architecture, packed, num_pages=len(pages), max_rows=len(tokens))
    transformer.use_threads(threads)
    # Whatever an earlier sequence left must not matter. These bits are NaN as floats.
    np.asarray(transformer.cache).view(np.int16).fill(-1)
    rows, position = [], 0
    for size in (*chunks, len(tokens)):
        if chunk := tokens[position : position + size]:
            rows.append(
                transformer.forward([TokenBatch(chunk, position, pages, len(chunk))]).copy()
            )
            position += size
    transformer.close()
    return np.concatenate(rows)


def digest(name, numerics, compute=None):
    config, dtype = MODELS[name]
    architecture, tensors = read_architecture(name, config), tiny_tensors(config, dtype=dtype)
    if not compute:
        known_answer_test(backend := backend_for(numerics, dtype))()
        compute = partial(backend_logits, backend, chunks=CHUNKS)
    return hashlib.sha256(compute(architecture, tensors, TOKENS[numerics]).tobytes()).hexdigest()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--numerics", type=int, choices=DIGESTS, action="append")
    parser.add_argument("names", nargs="*", default=MODELS)
    given = parser.parse_args()
    tiles = f"tiles of {target.TILE_ROWS}x{target.LANES}"
    print(f"{platform.machine()} {target.CPU}, {tiles}, {target.DOT_PRODUCT}")
    wrong = False
    for numerics, name in itertools.product(given.numerics or DIGESTS, given.names):
        found = digest(name, numerics)
        is_right = found == DIGESTS[numerics][name]
        wrong |= not is_right
        print(f"numerics {numerics}", name, found, "ok" if is_right else "DIFFERS", flush=True)
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
