"""A vector of LANES float32 values, and the few instructions that the kernels are written in.

Each operation is one IEEE 754 operation in every lane. LLVM splits a vector over as many of the
host's registers as it takes, and without fast-math flags it neither fuses nor reorders them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from inference.exact.numba.kernels.intrinsics import call, instruction
from inference.exact.target import IS_X86, LANES, has

Vector = Any

PARTIAL_SUMS = 16
"""Fixed by the specification, whatever LANES is."""

# Numba has no 16-bit floats, so the pointer's integer type tells the two formats apart.
WEIGHT_TYPES = {"bfloat16": types.uint16, "float16": types.int16, "float32": types.float32}

FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int, element: Any = FLOAT) -> None:
        self.lanes, self.element = lanes, element
        super().__init__(f"Vector{lanes}{element}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(vector.element, vector.lanes))


VECTOR, PARTIALS = VectorType(LANES), VectorType(PARTIAL_SUMS)


def shuffle(builder: Any, first: Any, second: Any, chosen: Any) -> Any:
    indices = list(chosen)
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(indices))(indices))


def repeat(builder: Any, scalar: Any, count: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT(0))
    return shuffle(builder, one, one, [0] * count)


def read(builder: Any, pointer: Any, element: Any, count: int) -> Any:
    vector = ir.VectorType(element, count)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), typ=vector, align=1)


def write(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fma.v{LANES}f32", FLOATS, a, b, c)


# Memory


@instruction(VECTOR)
def _load_float32(builder: Any, pointer: Any) -> Any:
    return read(builder, pointer, FLOAT, LANES)


@instruction(VECTOR)
def _load_bfloat16(builder: Any, pointer: Any) -> Any:
    """Packing pairs lane i with lane i + LANES/2, so one shift and one mask widen them all."""
    pairs = read(builder, pointer, INT, LANES // 2)
    low, high = builder.shl(pairs, pairs.type(16)), builder.and_(pairs, pairs.type(-0x10000))
    return builder.bitcast(shuffle(builder, low, high, range(LANES)), FLOATS)


@instruction(VECTOR)
def _load_float16(builder: Any, pointer: Any) -> Any:
    if has("f16c") or not IS_X86:
        return builder.fpext(read(builder, pointer, ir.HalfType(), LANES), FLOATS)
    # Move the fields into place and correct the exponent's bias: exact for every finite value.
    bits = builder.shl(builder.sext(read(builder, pointer, ir.IntType(16), LANES), INTS), INTS(13))
    return builder.fmul(
        builder.bitcast(builder.and_(bits, INTS(~0x70000000)), FLOATS), FLOATS(2.0**112)
    )


def load(pointer: Any) -> Vector:
    """LANES values of any weight type, widened exactly."""


@overload(load)
def _load(pointer):  # type: ignore[no-untyped-def]
    loads = (_load_bfloat16, _load_float16, _load_float32)
    widen = dict(zip(WEIGHT_TYPES.values(), loads, strict=True))[pointer.dtype]
    return lambda pointer: widen(pointer)


store = instruction(types.void)(write)


def _prefetch(builder: Any, pointer: Any, offset: int, level: int) -> None:
    """Any address will do: a prefetch cannot fault."""
    line = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [INT(offset)])
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT(0), INT(4 - level), INT(1))


@instruction(types.void)
def prefetch_line(builder: Any, pointer: Any) -> None:
    _prefetch(builder, pointer, 0, level=1)


@instruction(types.void)
def prefetch_far(builder: Any, pointer: Any) -> None:
    """Only as far as the L2 cache, which can have more requests to memory under way than L1."""
    _prefetch(builder, pointer, 0, level=2)


@instruction(types.void)
def prefetch_vector(builder: Any, pointer: Any) -> None:
    """As `prefetch_far`, for a whole vector of floats."""
    for offset in range(0, LANES * (2 if pointer.type.pointee == ir.IntType(16) else 4), 64):
        _prefetch(builder, pointer, offset, level=2)


# Arithmetic


def _define_operator(operation: Callable[[Any, Any], Any], name: str) -> None:
    apply = instruction(VECTOR)(lambda builder, a, b: getattr(builder, name)(a, b))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == VECTOR else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@instruction(VECTOR)
def splat(builder: Any, scalar: Any) -> Any:
    """The float, rounded to float32, in every lane."""
    return repeat(builder, scalar if scalar.type == FLOAT else builder.fptrunc(scalar, FLOAT))


@instruction(types.float32)
def lane(builder: Any, vector: Any, index: Any) -> Any:
    return builder.extract_element(vector, index)


fma = instruction(VECTOR)(_fma)


@instruction(types.float32)
def scalar_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, "llvm.fma.f32", FLOAT, a, b, c)


@instruction(types.float32)
def inverse_root(builder: Any, scalar: Any) -> Any:
    """1 / sqrt(scalar), as two correctly rounded operations."""
    return builder.fdiv(FLOAT(1), call(builder, "llvm.sqrt.f32", FLOAT, scalar))


@instruction(VECTOR)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@instruction(VECTOR)
def power_of_two(builder: Any, vector: Any) -> Any:
    """2 to the power of the integer in the low bits of each lane."""
    exponent = builder.shl(builder.bitcast(vector, INTS), INTS(23))
    return builder.bitcast(builder.add(exponent, INTS(127 << 23)), FLOATS)


# Sums across lanes


@instruction(PARTIALS)
def no_partials(builder: Any) -> Any:
    return ir.VectorType(FLOAT, PARTIAL_SUMS)(0.0)


@instruction(PARTIALS)
def accumulate(builder: Any, partials: Any, vector: Any) -> Any:
    """Adds lane i to partial sum i mod 16, in ascending order."""
    for start in range(0, LANES, PARTIAL_SUMS):
        part = shuffle(builder, vector, vector, range(start, start + PARTIAL_SUMS))
        partials = builder.fadd(partials, part)
    return partials


def halve(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while half := vector.type.count // 2:
        low = shuffle(builder, vector, vector, range(half))
        vector = combine(low, shuffle(builder, vector, vector, range(half, 2 * half)))
    return builder.extract_element(vector, INT(0))


@instruction(types.float32)
def total(builder: Any, partials: Any) -> Any:
    """Adds the upper half to the lower until one sum is left."""
    return halve(builder, partials, builder.fadd)


@instruction(types.float32)
def largest(builder: Any, vector: Any) -> Any:
    return halve(
        builder, vector, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a)
    )


# Tiles: a tuple of vectors, one for each row, that stays in registers


@instruction(lambda tile, column, weights: tile)
def fma_rows(builder: Any, tile: Any, column: Any, weights: Any) -> Any:
    """tile[row] = fma(column[row * LANES], weights, tile[row]) for every row."""
    for row, sums in enumerate(cgutils.unpack_tuple(builder, tile)):
        value = repeat(builder, builder.load(builder.gep(column, [INT(row * LANES)])))
        tile = builder.insert_value(tile, _fma(builder, value, weights, sums), row)
    return tile


@instruction(types.void)
def store_rows(builder: Any, pointer: Any, tile: Any, bias: Any) -> None:
    """Stores tile[row] + bias at pointer[row * LANES] for every row."""
    rows = builder.bitcast(pointer, FLOATS.as_pointer())
    for row, sums in enumerate(cgutils.unpack_tuple(builder, tile)):
        builder.store(builder.fadd(sums, bias), builder.gep(rows, [INT(row)]), align=4)


@instruction(lambda rows: types.UniTuple(VECTOR, len(rows)))
def zero_tile(builder: Any, rows: Any) -> Any:
    """A tile with a row for each item of the tuple `rows`."""
    return ir.ArrayType(FLOATS, rows.type.count)(None)
