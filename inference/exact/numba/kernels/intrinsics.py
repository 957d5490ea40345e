"""Numba extensions that the kernels need: LLVM instructions and pointer arithmetic."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles a function that neither allocates nor raises."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *operands)`, which writes LLVM code, callable from a kernel.

    `result` is the type that it returns, or a function of the operands' types.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def typer(context: Any, *operands: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                value = emit(builder, *cgutils.unpack_tuple(builder, values[0]))
                return context.get_dummy_value() if result is types.void else value

            returned = result if isinstance(result, types.Type) else result(*operands)
            return returned(types.StarArgTuple.from_types(operands)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def switch(kernels: list[Any]) -> Any:
    """A function `(index, arguments)` that calls `kernels[index](*arguments)`."""

    def typer(typing: Any, index: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for number, function in enumerate(map(types.Dispatcher, kernels)):
                called = typing.resolve_function_type(function, tuple(arguments), {})
                with builder.if_then(builder.icmp_signed("==", values[0], values[0].type(number))):
                    operands = cgutils.unpack_tuple(builder, values[1])
                    context.get_function(function, called)(builder, operands)
            return context.get_dummy_value()

        return types.void(index, arguments), generate

    return intrinsic(typer)


@instruction(lambda pointer, offset: pointer)
def _advance(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.gep(pointer, [offset])


@overload(operator.add)
def _pointer_arithmetic(pointer, offset):  # type: ignore[no-untyped-def]
    if isinstance(pointer, types.CPointer) and isinstance(offset, types.Integer):
        return lambda pointer, offset: _advance(pointer, offset)
    return None
