"""The processor that the kernels are compiled for, and the tile that suits it."""

import os
import platform

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Numba's own settings choose another processor than the host's.
CPU: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()


def _features() -> str:
    if "NUMBA_CPU_FEATURES" in os.environ or "NUMBA_CPU_NAME" in os.environ:
        return os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name implies them.
        return "+dotprod" if CPU.startswith("apple-m") else ""


FEATURES = _features()
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


def has(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


# A tile of sums takes three quarters of the vector registers: 24 of 32 with AVX-512 and NEON,
# 12 of 16 with AVX2. Neither number can change a bit of the result.
LANES, TILE_ROWS = (32, 12) if has("avx512bw") else (16, 6)
REGISTER_LANES = 16 if has("avx512bw") else 8 if has("avx2") else 4

PAGE_TOKENS = LANES
"""A page's keys for one head are then a panel of a matrix, with a token in each lane."""


def _dot_product() -> str:
    if has("avx512bw"):
        return "AVX-512 VNNI" if has("avx512vnni") else "AVX-512"
    if has("avx2"):
        return "AVX-VNNI" if has("avxvnni") else "AVX2"
    return "NEON dot product" if has("dotprod") else "generic"


DOT_PRODUCT = _dot_product()
"""The instructions that multiply integers in numerics 2."""
WORD_INPUTS = 2 if DOT_PRODUCT in ("AVX-512", "AVX2", "generic") else 4
"""How many of a linear layer's inputs one instruction multiplies in each lane."""
INPUT_OFFSET = 128 if DOT_PRODUCT.endswith("VNNI") else 0
"""VNNI takes one operand unsigned. What this adds to a sum is taken off its start."""


def target_machine() -> llvm.TargetMachine:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if IS_X86 else "default"
    return target.create_target_machine(CPU, FEATURES, opt=3, reloc=relocation, jit=True)
