"""Numerics 2: both back ends against the plain oracle, and the bounds that keep its sums exact."""

import hashlib
import math
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.exact import known_answer, target, transformer
from inference.exact.numba.backend import numba_backend
from inference.exact.torch import arithmetic, batch
from inference.exact.torch.backend import torch_backend
from inference.model.architecture import read_architecture
from inference.numerics import constants, integer_oracle, quantisation
from tests.inference import golden
from tests.inference.engine_calls import refused
from tests.inference.exact.cases import check_golden_digests_for, configs
from tests.inference.tiny import tiny_config, tiny_tensors

BACKENDS = {"numba": numba_backend("int8"), "torch": torch_backend("cpu")}
AVX2 = "+avx2,+fma,+f16c"
OTHER_CPUS = {
    "AVX2": ("haswell", AVX2),
    "generic": ("generic", ""),
    "AVX-512": ("skylake-avx512", f"{AVX2},+avx512f,+avx512bw"),
    "AVX-VNNI": ("haswell", f"{AVX2},+avxvnni"),
}
IN_EVERY_RUN = ("AVX2",)
"""Each build takes seconds, so the others wait for `make test-kernels`."""


def assert_equal_to_the_oracle(config, tensors, tokens, **options):
    shape = read_architecture("tiny", config)
    expected = integer_oracle.logits(shape, tensors, tokens)
    assert np.isfinite(expected).all()
    for name, backend in BACKENDS.items():
        found = golden.backend_logits(backend, shape, tensors, tokens, **options)
        assert found.tobytes() == expected.tobytes(), name


@settings(max_examples=25)
@given(
    config=configs(widest=260),
    dtype=st.sampled_from(["BF16", "F16", "F32"]),
    tokens=st.integers(1, 70).flatmap(
        lambda n: st.lists(st.integers(0, 7), min_size=n, max_size=n)
    ),
    chunks=st.lists(st.integers(1, 20), max_size=4),
    threads=st.integers(1, 2),
)
def test_both_back_ends_equal_the_oracle_bit_for_bit(config, dtype, tokens, chunks, threads):
    tensors = tiny_tensors(config, dtype=dtype)
    assert_equal_to_the_oracle(config, tensors, tokens, chunks=chunks, threads=threads)


@pytest.mark.parametrize(
    "scales",
    [
        pytest.param({"q_proj": 300, "gate_proj": 300}, id="past the limits of exp2"),
        pytest.param({"v_proj": 1e-17, "o_proj": 1e17}, id="values below the least peak"),
        pytest.param({"v_proj": 1e-40}, id="subnormal weights"),
        pytest.param({"lm_head": 1e-17, "model.norm": 1e-22}, id="subnormal logits"),
        pytest.param({"k_proj": 0, "up_proj": 0, "0.input_layernorm": 0}, id="zeros"),
    ],
)
def test_both_back_ends_equal_the_oracle_at_the_edges_of_float32(scales):
    config = tiny_config(hidden_size=20, intermediate_size=20, head_dim=8)
    tensors = {
        name: tensor * np.float32(math.prod(by for part, by in scales.items() if part in name))
        for name, tensor in tiny_tensors(config, dtype="F32").items()
    }
    assert_equal_to_the_oracle(config, tensors, golden.TOKENS[2][:36], chunks=(3, 1), threads=1)


@pytest.mark.parametrize("head_size", [64, 128])
def test_attention_is_exact_when_every_integer_is_at_its_limit(head_size):
    """Equal queries, keys and values make every score, share and value the largest allowed."""
    settings = {"head_dim": head_size, "no_rope_layers": [0, 0], "attention_bias": True}
    config = tiny_config("smollm3", **settings)
    tensors = tiny_tensors(config, dtype="F32")
    for name, tensor in tensors.items():
        if any(f"{part}_proj" in name for part in "qkv"):
            tensor.fill(name.endswith("bias"))
    assert_equal_to_the_oracle(config, tensors, golden.TOKENS[2], threads=1)


def test_no_sum_can_overflow():
    byte, wide = constants.BYTE_LIMIT, constants.WIDE_LIMIT
    assert constants.MAX_INPUTS * (byte + 128) * byte < 2**31
    assert constants.POSITIONS_PER_SUM * wide * constants.VALUE_LIMIT < 2**31
    assert constants.MAX_POSITIONS * wide * constants.VALUE_LIMIT < 2**53
    assert quantisation.MAX_OUTPUTS * wide**2 < 2**53
    assert all(size * constants.key_limit(size) ** 2 < 2**31 for size in range(2, 4097))


@pytest.mark.parametrize("limit", [127, 511, 4095, 32767])
def test_a_rounded_row_reaches_its_limit_and_never_passes_it(limit):
    peaks = np.arange(0x22000000, 0x7F800000, 4099, dtype=np.uint32).view(np.float32)
    assert (quantisation.quantise(peaks[:, None], limit)[0] == limit).all()


@pytest.mark.parametrize(
    ("setting", "size"), [("intermediate_size", 2**16 + 1), ("vocab_size", 2**23 + 1)]
)
def test_a_layer_too_large_for_its_sums_is_refused(setting, size):
    shape = read_architecture("tiny", tiny_config() | {setting: size})
    with refused("unsupported_model", f"has {size} "):
        next(quantisation.quantise_model(shape, {}))


def test_the_context_ends_where_sums_would_stop_being_exact(opened, tiny_folder, monkeypatch):
    monkeypatch.setattr(transformer, "MAX_POSITIONS", 150)
    assert opened(tiny_folder, threads=1).info.context_length == 150


def test_the_slices_in_which_weights_are_rounded_change_nothing(monkeypatch):
    monkeypatch.setattr(quantisation, "SLICE_ELEMENTS", 1)
    monkeypatch.setattr(quantisation, "LEAST_SLICE_ROWS", 7)
    assert golden.digest("qwen2", 2) == golden.DIGESTS[2]["qwen2"]


def test_exp2_is_right_to_14_bits():
    x = np.linspace(-40, 40, 100_001, dtype=np.float32)
    assert np.abs(integer_oracle.exp2(x) / np.exp2(x.astype(np.float64)) - 1).max() < 2**-14


@pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
def test_an_overflow_fails_its_own_token_and_no_earlier_one(backend):
    config = tiny_config()
    shape, tensors = read_architecture("tiny", config), tiny_tensors(config, dtype="F32")

    def pack(*model):
        arrays = dict(backend.pack(*model))
        arrays["embedding.scales"][9] = np.inf
        return arrays.items()

    logits = partial(golden.backend_logits, replace(backend, pack=pack), shape, tensors)
    alone, followed = logits([1, 2, 3]), logits([1, 2, 3, 9, 4])
    assert np.isfinite(alone).all() and followed[:3].tobytes() == alone.tobytes()
    assert np.isnan(followed[3:]).all()


@pytest.mark.parametrize("name", golden.MODELS)
def test_golden_digests_hold_for_both_back_ends_and_for_the_oracle(name, monkeypatch):
    monkeypatch.setattr(batch, "RUN_SCORES", 9000)  # So that the prompt is cut into runs.
    in_torch = partial(golden.backend_logits, BACKENDS["torch"], chunks=golden.CHUNKS, threads=1)
    for compute in (None, in_torch, integer_oracle.logits):
        assert golden.digest(name, 2, compute) == golden.DIGESTS[2][name]


@pytest.mark.parametrize("name", OTHER_CPUS if os.environ.get("ALL_KERNELS") else IN_EVERY_RUN)
def test_golden_digests_hold_with_other_instructions(name):
    cpu, features = OTHER_CPUS[name]
    if not all(target.has(feature[1:]) for feature in features.split(",") if feature):
        pytest.skip(f"needs {name}")
    assert check_golden_digests_for(cpu, features, 2, golden.MODELS).endswith(name)


def test_the_known_answer_is_the_oracles():
    shape, tokens, digest = known_answer.KNOWN_ANSWERS[2]
    logits = integer_oracle.logits(shape, known_answer.tensors(shape, "int8"), tokens)
    assert hashlib.sha256(logits.tobytes()).hexdigest() == digest


def saturating_product(x, weights):
    """As x86's vpmaddubsw, which libraries use where there is no VNNI."""
    pairs = ((x.int() + 128)[:, :, None] * weights.int()).unflatten(1, (-1, 2)).sum(2)
    return (pairs.clamp(-(2**15), 2**15 - 1).sum(1) - 128 * weights.int().sum(0)).int()


def product_of_small_matrices(x, weights, exact=torch._int_mm):
    """Right for every matrix of the known answer, and off by one for a vocabulary's last token."""
    sums = exact(x, weights)
    sums[:, -1] += weights.shape[1] > 240
    return sums


def unsupported_product(x, weights):
    raise RuntimeError("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED")


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (torch, "_int_mm", saturating_product),
        (torch, "_int_mm", product_of_small_matrices),
        (torch, "_int_mm", unsupported_product),
        (torch.Tensor, "double", torch.Tensor.float),
        (torch.Tensor, "round", lambda x: (x.abs() + 0.5).floor() * x.sign()),
        (torch.Tensor, "__truediv__", lambda x, y: x * y.reciprocal()),
        (arithmetic, "reciprocal", lambda x: x.rsqrt() * x.rsqrt()),
    ],
    ids=[
        "saturates",
        "errs on large matrices",
        "lacks the product",
        "lacks float64",
        "rounds ties away",
        "inverts divisors",
        "approximates",
    ],
)
def test_a_device_that_computes_differently_is_refused(
    opened, tiny_folder, monkeypatch, owner, name, fault
):
    monkeypatch.setattr(owner, name, fault)
    with refused("unsupported_machine", "known-answer"):
        opened(tiny_folder, backend="torch", numerics=2, threads=1)


def test_a_device_that_flushes_subnormals_is_refused():
    check = known_answer.known_answer_test(BACKENDS["torch"])
    check()
    try:
        torch.set_flush_denormal(True)
        with refused("unsupported_machine"):
            check()
    finally:
        torch.set_flush_denormal(False)
