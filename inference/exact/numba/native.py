"""The compiled forward pass: built once in a separate process, cached, called without the GIL.

Loading an object file needs only LLVM's linker, so a warm start never imports Numba.
"""

import ctypes
import functools
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import llvmlite.binding as llvm

from inference.errors import InferenceError
from inference.exact import target
from inference.host.disk_cache import cached
from onrecord.errors import Code
from onrecord.import_path import child_command, child_environment

PACKAGE = Path(__file__).parent
SOURCES = ("../../numerics/constants.py", "../target.py", "layout.py", "kernels/**/*.py")
"""The sources that the compiler reads. Their hash keys the cache of machine code."""


@functools.cache
def load_forward(weight_type: str) -> Callable[[bytes, bytes, bytes, bytes], None]:
    """Returns `forward(model, memory, batch, scratch)`, each a struct of layout.py."""
    write = functools.partial(_compile, weight_type)
    code = cached("kernels", f"{weight_type} {_build_key()}", write, _read_checked)
    return load_function(code, "forward", *[ctypes.c_char_p] * 4)


def load_function(code: bytes, name: str, *argument_types: Any) -> Callable[..., None]:
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.target_machine())
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    # Numba's convention: places for a result and an exception come first, and a status is returned.
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, *argument_types)
    function: Any = prototype(linker.get_function_address(name))
    function.linker = linker  # It owns the machine code.

    def run(*arguments: Any) -> None:
        unused = ctypes.byref(ctypes.c_void_p())
        function(unused, unused, *arguments)

    return run


def _build_key() -> str:
    sources = sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    tools = f"{version('numba')} {version('llvmlite')}"
    return f"{digest} {tools} {llvm.get_process_triple()} {target.CPU} {target.FEATURES}"


def _compile(weight_type: str, file: BinaryIO) -> None:
    if sys.stderr.isatty():
        print("Compiling the kernels for this CPU (once)", file=sys.stderr)
    environment = child_environment() | {
        "NUMBA_DISABLE_JIT": "0",
        "NUMBA_OPT": "0",  # The compiler optimises once, at the end, not once for every function.
    }
    command = child_command("inference.exact.numba.kernels.compiler", weight_type)
    # Not through stdout, where anything that Python's start-up prints would join the code.
    with tempfile.NamedTemporaryFile(suffix=".o") as output:
        result = subprocess.run(
            [*command, output.name], env=environment, capture_output=True, stdin=subprocess.DEVNULL
        )
        code = output.read()
    if result.returncode or not code:
        raise InferenceError(
            Code.UNSUPPORTED_MACHINE,
            f"the kernels did not compile for {target.CPU}. Install the pinned versions of numba "
            f"and llvmlite. The compiler said: {result.stderr.decode(errors='replace')[-2000:]}",
        )
    file.write(hashlib.sha256(code).digest() + code)


def _read_checked(path: Path) -> bytes:
    content = path.read_bytes()
    if hashlib.sha256(content[32:]).digest() != content[:32]:
        raise ValueError("damaged machine code")
    return content[32:]
