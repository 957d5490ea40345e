"""Vectors of integers: how floats become them, and each processor's dot product.

A *word* is 32 bits of a row's inputs: four bytes where the processor can multiply those, and
otherwise two 16-bit integers. No instruction here saturates, so all give the exact sum.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from inference.exact.numba.kernels.intrinsics import call, instruction
from inference.exact.numba.kernels.vector import (
    FLOAT,
    FLOATS,
    INT,
    INTS,
    VECTOR,
    VectorType,
    halve,
    read,
    repeat,
    shuffle,
    write,
)
from inference.exact.target import (
    DOT_PRODUCT,
    INPUT_OFFSET,
    LANES,
    REGISTER_LANES,
    WORD_INPUTS,
    has,
)
from inference.numerics.constants import ROUNDER

BYTE, SHORT, LONG, DOUBLE = ir.IntType(8), ir.IntType(16), ir.IntType(64), ir.DoubleType()
INTEGERS, SUMS = VectorType(LANES, INT), VectorType(LANES // 2, LONG)


def _pointer_cast(element: Any, llvm_element: Any) -> Any:
    cast = instruction(types.CPointer(element))
    return cast(lambda builder, pointer: builder.bitcast(pointer, llvm_element.as_pointer()))


as_shorts = _pointer_cast(types.int16, SHORT)


# From floats to integers and back


@instruction(INTEGERS)
def to_integers(builder: Any, vector: Any) -> Any:
    """Rounds to nearest, up to 2^22. Unlike a conversion, this is defined for NaN too."""
    rounder = FLOATS(ROUNDER)
    shifted = builder.bitcast(builder.fadd(vector, rounder), INTS)
    return builder.sub(shifted, builder.bitcast(rounder, INTS))


@instruction(VECTOR)
def load_sums(builder: Any, pointer: Any) -> Any:
    """The sums that `store_tile` wrote, each rounded to float32."""
    return builder.sitofp(read(builder, pointer, INT, LANES), FLOATS)


@instruction(types.void)
def store_shorts(builder: Any, pointer: Any, integers: Any) -> None:
    write(builder, pointer, builder.trunc(integers, ir.VectorType(SHORT, LANES)))


@instruction(types.void)
def store_inputs(builder: Any, pointer: Any, integers: Any) -> None:
    """Stores a linear layer's inputs as the words that `dot_rows` reads."""
    narrow = ir.VectorType(ir.IntType(32 // WORD_INPUTS), LANES)
    write(builder, pointer, builder.trunc(builder.add(integers, INTS(INPUT_OFFSET)), narrow))


@instruction(types.void)
def store_half_words(builder: Any, pointer: Any, integers: Any, half: Any) -> None:
    """Stores each integer in the low (0) or high (1) half of its word, and keeps the other half."""
    shift = repeat(builder, builder.mul(builder.trunc(half, INT), INT(16)))
    mask = builder.shl(INTS(0xFFFF), shift)
    kept = builder.and_(read(builder, pointer, INT, LANES), builder.not_(mask))
    write(builder, pointer, builder.or_(kept, builder.and_(builder.shl(integers, shift), mask)))


@instruction(types.void)
def scatter_words(builder: Any, pointer: Any, integers: Any) -> None:
    """Stores each pair of integers as a word, a vector of words apart."""
    shorts = builder.trunc(integers, ir.VectorType(SHORT, LANES))
    words = builder.bitcast(shorts, ir.VectorType(FLOAT, LANES // 2))
    for index in range(LANES // 2):
        word = builder.extract_element(words, INT(index))
        builder.store(word, builder.gep(pointer, [INT(index * LANES)]))


# Maxima and exact sums


@instruction(VECTOR)
def larger_magnitude(builder: Any, peaks: Any, vector: Any) -> Any:
    """Compares the bits, among which NaN is the largest, so that it is never lost."""
    magnitudes = builder.and_(builder.bitcast(vector, INTS), INTS(0x7FFFFFFF))
    return builder.bitcast(_larger(builder, builder.bitcast(peaks, INTS), magnitudes), FLOATS)


@instruction(types.float32)
def largest_magnitude(builder: Any, peaks: Any) -> Any:
    bits = halve(builder, builder.bitcast(peaks, INTS), lambda a, b: _larger(builder, a, b))
    return builder.bitcast(bits, FLOAT)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), b, a)


@instruction(INTEGERS)
def squared(builder: Any, integers: Any) -> Any:
    return builder.mul(integers, integers)


@instruction(SUMS)
def no_sums(builder: Any) -> Any:
    return ir.VectorType(LONG, LANES // 2)(0)


@instruction(SUMS)
def add_to_sums(builder: Any, sums: Any, integers: Any) -> Any:
    """Adds integers from 0 to 2^30, so that two of them still fit in an unsigned word."""
    low, high = _split(builder, integers, LANES // 2)
    return builder.add(sums, builder.zext(builder.add(low, high), sums.type))


@instruction(types.float32)
def sum_total(builder: Any, sums: Any) -> Any:
    return builder.sitofp(halve(builder, sums, builder.add), FLOAT)


@instruction(types.void)
def add_wide(builder: Any, wide: Any, sums: Any) -> None:
    """Adds sums that `store_tile` wrote to float64 ones, which hold them exactly."""
    added = builder.sitofp(read(builder, sums, INT, LANES), ir.VectorType(DOUBLE, LANES))
    write(builder, wide, builder.fadd(read(builder, wide, DOUBLE, LANES), added))


@instruction(VECTOR)
def take_wide(builder: Any, wide: Any) -> Any:
    """Rounds float64 sums to float32, and leaves zeros for the next to be added to."""
    sums = read(builder, wide, DOUBLE, LANES)
    write(builder, wide, sums.type(0.0))
    return builder.fptrunc(sums, FLOATS)


# Lanes


@instruction(VECTOR)
def first_lanes(builder: Any, vector: Any, count: Any, otherwise: Any) -> Any:
    limit = repeat(builder, builder.trunc(count, INT))
    return builder.select(
        builder.icmp_signed("<", INTS(list(range(LANES))), limit), vector, otherwise
    )


@instruction(VECTOR)
def hadamard_lanes(builder: Any, vector: Any) -> Any:
    """The stages of the Hadamard transform whose pairs lie within one vector."""
    for distance in (1 << stage for stage in range(LANES.bit_length() - 1)):
        partners = shuffle(builder, vector, vector, (i ^ distance for i in range(LANES)))
        signs = INTS([-(2**31) if i & distance else 0 for i in range(LANES)])
        signed = builder.bitcast(builder.xor(builder.bitcast(vector, INTS), signs), FLOATS)
        vector = builder.fadd(partners, signed)
    return vector


def _split(builder: Any, vector: Any, size: int) -> list[Any]:
    starts = range(0, vector.type.count, size)
    return [shuffle(builder, vector, vector, range(start, start + size)) for start in starts]


# Tiles: a tuple of registers, the same number for each row

REGISTERS = LANES // REGISTER_LANES
REGISTER = ir.VectorType(INT, REGISTER_LANES)


@instruction(
    lambda rows, start: types.UniTuple(VectorType(REGISTER_LANES, INT), len(rows) * REGISTERS)
)
def start_tile(builder: Any, rows: Any, start: Any) -> Any:
    """A tile with a row for each item of the tuple `rows`, each a copy of the sums at `start`."""
    row = _split(builder, read(builder, start, INT, LANES), REGISTER_LANES)
    return cgutils.pack_array(builder, row * rows.type.count)


@instruction(types.void)
def store_tile(builder: Any, pointer: Any, stride: Any, tile: Any) -> None:
    for index, sums in enumerate(cgutils.unpack_tuple(builder, tile)):
        row, register = divmod(index, REGISTERS)
        offset = builder.add(builder.mul(stride, LONG(row)), LONG(register * REGISTER_LANES))
        write(builder, builder.gep(pointer, [offset]), sums)


@instruction(lambda tile, words, weights: tile)
def dot_rows(builder: Any, tile: Any, words: Any, weights: Any) -> Any:
    """Adds to each row's sums the dot product of its word with every lane's weights."""
    element = weights.type.pointee
    inputs = WORD_INPUTS if element == BYTE else 2
    size, dot = REGISTER_LANES * inputs, _dot_bytes if inputs == 4 else _dot_shorts
    sums = cgutils.unpack_tuple(builder, tile)
    columns = [
        read(builder, builder.gep(weights, [INT(i * size)]), element, size)
        for i in range(REGISTERS)
    ]
    if element == BYTE and inputs == 2:
        columns = [builder.sext(column, ir.VectorType(SHORT, size)) for column in columns]
    for row in range(len(sums) // REGISTERS):
        word = builder.bitcast(builder.load(builder.gep(words, [INT(row * LANES // inputs)])), INT)
        x = repeat(builder, word, REGISTER_LANES)
        for index, column in enumerate(columns, start=row * REGISTERS):
            sums[index] = dot(builder, sums[index], x, builder.bitcast(column, REGISTER))
    return cgutils.pack_array(builder, sums)


def _dot_bytes(builder: Any, sums: Any, x: Any, w: Any) -> Any:
    if DOT_PRODUCT == "NEON dot product":
        x, w = (builder.bitcast(operand, ir.VectorType(BYTE, 16)) for operand in (x, w))
        return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", REGISTER, sums, x, w)
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER_LANES}", REGISTER, sums, x, w)


def _dot_shorts(builder: Any, sums: Any, x: Any, w: Any) -> Any:
    if DOT_PRODUCT.endswith("VNNI"):
        return call(
            builder, f"llvm.x86.avx512.vpdpwssd.{32 * REGISTER_LANES}", REGISTER, sums, x, w
        )
    x, w = (
        builder.bitcast(operand, ir.VectorType(SHORT, 2 * REGISTER_LANES)) for operand in (x, w)
    )
    if has("avx2"):
        name = "avx512.pmaddw.d.512" if REGISTER_LANES == 16 else "avx2.pmadd.wd"
        return builder.add(sums, call(builder, f"llvm.x86.{name}", REGISTER, x, w))
    wide = ir.VectorType(INT, 2 * REGISTER_LANES)
    products = builder.mul(builder.sext(x, wide), builder.sext(w, wide))
    even, odd = (shuffle(builder, products, products, range(i, wide.count, 2)) for i in (0, 1))
    return builder.add(sums, builder.add(even, odd))
