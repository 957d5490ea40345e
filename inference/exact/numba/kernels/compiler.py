"""Compiles the forward pass into an object file that needs neither Numba nor Python to run.

python -m inference.exact.numba.kernels.compiler WEIGHT_TYPE forward.o
"""

import sys
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import llvmlite.binding as llvm
from numba import types

from inference.exact.numba.kernels import float32, int8
from inference.exact.numba.kernels.forward import forward
from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.vector import WEIGHT_TYPES
from inference.exact.numba.layout import Batch, Memory, Model, Scratch
from inference.exact.target import target_machine


def compile_forward(weight_type: str) -> bytes:
    numerics = int8 if weight_type == "int8" else float32

    def entry(model: Any, memory: Any, batch: Any, scratch: Any) -> None:
        forward(numerics, model[0], memory[0], batch[0], scratch[0])

    structs = [_numba_type(struct, weight_type) for struct in (Model, Memory, Batch, Scratch)]
    return compile_function(entry, types.void(*map(types.CPointer, structs)), "forward")


def compile_function(function: Any, signature: Any, name: str) -> bytes:
    """Exports `name` in Numba's calling convention, which native.load_function follows."""
    compiled: Any = kernel(function)
    compiled.compile(signature)
    module = llvm.parse_assembly(compiled.inspect_llvm(signature.args))
    exported = compiled.overloads[signature.args].fndesc.llvm_func_name
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == exported:
            symbol.name = name
        elif not symbol.is_declaration:
            symbol.linkage = "internal"

    machine = target_machine()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)

    needed = {symbol.name for symbol in module.functions if symbol.is_declaration}
    if foreign := {name for name in needed if not name.startswith("llvm.")} - {"usleep"}:
        raise RuntimeError(f"the kernels call {sorted(foreign)}, which only Numba provides")
    return bytes(machine.emit_object(module))


def _numba_type(annotation: Any, weight_type: str) -> Any:
    scalars = {int: types.int64, float: types.float64, "int64": types.int64}
    scalars |= {"float32": types.float32, "float64": types.float64}
    scalars["weights"] = (WEIGHT_TYPES | {"int8": types.int8})[weight_type]
    if get_origin(annotation) is Annotated:
        return types.CPointer(_numba_type(get_args(annotation)[1], weight_type))
    if annotation in scalars:
        return scalars[annotation]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(f, weight_type) for f in fields], annotation)


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(compile_forward(sys.argv[1]))
