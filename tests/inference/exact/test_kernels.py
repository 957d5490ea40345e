"""Numerics 1: the kernels against the plain oracle, and both against the golden digests."""

import ctypes
import ctypes.util
import hashlib
import math
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inference.exact import known_answer, target
from inference.exact.numba.backend import numba_backend
from inference.exact.numba.thread_pool import ThreadPool
from inference.exact.transformer import TokenBatch
from inference.model.architecture import read_architecture
from inference.model.tensors import widen
from inference.numerics import oracle
from inference.numerics.rotary import rotations
from tests.inference import golden
from tests.inference.engine_calls import refused
from tests.inference.exact.cases import check_golden_digests_for, configs
from tests.inference.tiny import tiny_config, tiny_tensors

x86_only = pytest.mark.skipif(not target.IS_X86, reason="needs an x86-64 host")
float32s = st.floats(-(2.0**60), 2.0**60, width=32)
FLOAT32, BFLOAT16 = numba_backend("float32"), numba_backend("bfloat16")


@settings(max_examples=30)
@given(
    config=configs(),
    dtype=st.sampled_from(["BF16", "F16", "F32"]),
    tokens=st.integers(1, 45).flatmap(
        lambda n: st.lists(st.integers(0, 7), min_size=n, max_size=n)
    ),
    chunks=st.lists(st.integers(1, 20), max_size=5),
    threads=st.integers(1, 3),
)
def test_kernels_equal_the_oracle_bit_for_bit(config, dtype, tokens, chunks, threads):
    shape, tensors = read_architecture("tiny", config), tiny_tensors(config, dtype=dtype)
    fast = golden.backend_logits(
        golden.backend_for(1, dtype), shape, tensors, tokens, chunks=chunks, threads=threads
    )
    assert fast.tobytes() == oracle.logits(shape, tensors, tokens).tobytes()


@pytest.mark.parametrize(
    "scales",
    [
        pytest.param({"q_proj": 300, "gate_proj": 300}, id="past the limits of exp"),
        pytest.param({"v_proj": 1e-40, "o_proj": 1e38}, id="subnormal values"),
        pytest.param({"lm_head": 1e-30, "model.norm": 1e-15}, id="underflow to either zero"),
    ],
)
def test_kernels_equal_the_oracle_at_the_edges_of_float32(scales):
    config = tiny_config(hidden_size=20, intermediate_size=20, head_dim=8)
    tensors = {
        name: tensor * np.float32(math.prod(by for part, by in scales.items() if part in name))
        for name, tensor in tiny_tensors(config, dtype="F32").items()
    }
    shape, tokens = read_architecture("tiny", config), golden.TOKENS[1][:36]
    expected = oracle.logits(shape, tensors, tokens)
    assert np.isfinite(expected).all()
    fast = golden.backend_logits(FLOAT32, shape, tensors, tokens, chunks=(3, 1))
    assert fast.tobytes() == expected.tobytes()


def test_an_overflow_in_a_later_token_does_not_reach_earlier_ones():
    config = tiny_config()
    shape, tensors = read_architecture("tiny", config), tiny_tensors(config, dtype="F32")
    tensors["model.embed_tokens.weight"][9] = np.inf
    alone = golden.backend_logits(FLOAT32, shape, tensors, [1, 2, 3])
    followed = golden.backend_logits(FLOAT32, shape, tensors, [1, 2, 3, 9])
    assert followed[:3].tobytes() == alone.tobytes()
    assert np.isnan(followed[3]).all()


@given(float32s, float32s, float32s)
@example(1 + 2.0**-12, 1 + 2.0**-12, 2.0**-60)  # Rounding twice would go the other way.
def test_the_oracles_fma_rounds_once(a, b, c):
    exact, found = Fraction(a) * Fraction(b) + Fraction(c), np.float32(oracle.fma(a, b, c))
    for side in (-np.inf, np.inf):
        neighbour = np.nextafter(found, np.float32(side))
        assert abs(Fraction(float(found)) - exact) <= abs(Fraction(float(neighbour)) - exact)


def test_exp_is_within_a_unit_in_the_last_place():
    x = np.linspace(-60, 60, 100_001, dtype=np.float32)
    exact = np.exp(x.astype(np.float64))
    assert (np.abs(oracle.exp(x) - exact) <= np.spacing(exact.astype(np.float32))).all()


def test_rotations_are_accurate_far_into_the_context():
    shape = read_architecture("tiny", tiny_config(head_dim=2))  # One frequency, which is 1.
    table, angles = rotations(shape, 131_072), np.arange(131_072.0)
    assert np.abs(table[:, :, 0].T - [np.cos(angles), np.sin(angles)]).max() < 3.1e-8


@pytest.mark.parametrize("name", golden.MODELS)
def test_golden_digests_hold_for_native_code_and_for_the_oracle(name):
    assert golden.digest(name, 1) == golden.DIGESTS[1][name]
    assert golden.digest(name, 1, oracle.logits) == golden.DIGESTS[1][name]


def test_checking_the_golden_digests_needs_only_numpy_and_numba():
    others = ["huggingface_hub", "jinja2", "llguidance", "pydantic", "tokenizers"]
    check = f"import sys; sys.modules |= dict.fromkeys({others}); import tests.inference.golden"
    subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parents[3], check=True)


def test_golden_digests_hold_for_a_generic_cpu():
    assert "6x16" in check_golden_digests_for("generic", "", 1, golden.MODELS)


@pytest.mark.skipif(not target.has("avx2"), reason="needs AVX2")
def test_golden_digests_hold_for_avx2():
    assert "6x16" in check_golden_digests_for("haswell", "+avx2,+fma,+f16c", 1, ["llama"])


@pytest.mark.parametrize("weight_type", ["bfloat16", "float16", "float32"])
def test_the_known_answer_is_the_oracles(weight_type):
    shape, tokens, digest = known_answer.KNOWN_ANSWERS[1]
    tensors = {name: widen(t) for name, t in known_answer.tensors(shape, weight_type).items()}
    logits = oracle.logits(shape, tensors, tokens)
    assert hashlib.sha256(logits.tobytes()).hexdigest() == digest


@x86_only
@pytest.mark.parametrize("weight_type", ["bfloat16", "int8"])
def test_a_thread_that_rounds_differently_is_refused(weight_type):
    libm, toward_zero = ctypes.CDLL(ctypes.util.find_library("m")), 0xC00
    check, threads = known_answer.known_answer_test(numba_backend(weight_type)), []

    def check_with_a_bad_second_thread():
        if threads:
            libm.fesetround(toward_zero)
        threads.append(None)
        check()

    with refused("unsupported_machine"):
        ThreadPool(2, check_with_a_bad_second_thread)
    assert len(threads) == 2


@pytest.mark.parametrize(
    "chunk",
    [
        TokenBatch([40], 0, [0], 1),
        TokenBatch([-1], 0, [0], 1),
        TokenBatch([1], 0, [1], 1),
        TokenBatch([1], target.LANES, [0], 1),
        TokenBatch([1], 0, [0], 2),
        TokenBatch([1] * 5, 0, [0], 1),
    ],
)
def test_a_chunk_out_of_bounds_never_reaches_the_kernels(chunk):
    shape = known_answer.KNOWN_ANSWERS[1].architecture
    packed = dict(BFLOAT16.pack(shape, known_answer.tensors(shape, "bfloat16")))
    with pytest.raises(ValueError, match=r"outside|rows"):
        BFLOAT16.build(shape, packed, num_pages=1, max_rows=4).forward([chunk])
