"""The devices of torch: finding one by name, and describing it for the record."""

import platform

import torch

from inference.errors import InferenceError
from onrecord.errors import Code


def find_device(name: str) -> torch.device:
    """Returns the named device. It never falls back to another, which would change the bits."""
    try:
        device = torch.device(name)
        if device.type not in ("cpu", "cuda", "mps"):
            raise RuntimeError("it is none of cpu, cuda and mps")
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InferenceError(
            Code.BAD_OPTIONS, f"cannot use the device {name!r}: {cause}"
        ) from error
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"
    from llvmlite.binding import get_host_cpu_name

    kind = torch.backends.cpu.get_cpu_capability() if device.type == "cpu" else device.type
    # With the same instructions, the BLAS library still takes another path on another processor.
    return f"{platform.machine()} {kind}, {get_host_cpu_name()}"
