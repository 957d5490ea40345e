"""Describes the torch back end on one device."""

import torch

from inference.errors import InferenceError
from inference.exact.torch.transformer import TorchTransformer
from inference.exact.transformer import CPU_PASS_ROWS, Backend
from inference.host.devices import describe_device, find_device
from inference.numerics.quantisation import quantise_model
from onrecord.errors import Code

GPU_PASS_ROWS = 2048
"""A pass is a few thousand small kernels, whose launches only many rows pay for."""
ELEMENTS_PER_THREAD = 1 << 15
"""With fewer than this, torch does not share an operation among its threads."""


def torch_backend(device_name: str) -> Backend:
    device = find_device(device_name)
    if device.type == "mps":
        detail = "the torch back end needs float64, which mps lacks. Set ONRECORD_BACKEND to numba."
        raise InferenceError(Code.BAD_OPTIONS, detail)

    def keeps_subnormals() -> bool:
        count = ELEMENTS_PER_THREAD * torch.get_num_threads()
        smallest = torch.ones(count, dtype=torch.int32, device=device).view(torch.float32)
        return bool(((smallest + smallest).view(torch.int32) == 2).all())

    return Backend(
        numerics=2,
        weight_type="int8",
        name=f"torch, {device.type}, int8 weights",
        hardware=describe_device(device),
        libraries=("torch",),
        layout="rows",
        max_rows=CPU_PASS_ROWS if device.type == "cpu" else GPU_PASS_ROWS,
        pack=quantise_model,
        build=lambda shape, arrays, **sizes: TorchTransformer(shape, arrays, device, **sizes),
        keeps_subnormals=keeps_subnormals,
    )
