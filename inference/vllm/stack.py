"""The settings that make vLLM batch-invariant, and the check that they took. Imports no vLLM."""

import os
from pathlib import Path

from inference.engine import Value
from inference.errors import InferenceError
from onrecord.errors import Code

ATTENTION = "TRITON_ATTN"
"""FlashAttention 3, the default on an H100, is reported to break invariance (vllm#51902)."""
ADVICE = "ONRECORD_ALLOW_UNGUARANTEED=true runs it all the same, with the guarantee none."


class Stack(Value):
    """The configuration that vLLM's worker really runs."""

    device: str
    hardware: str
    dtype: str
    attention: tuple[str, ...]
    batch_invariant: bool
    quantization: str | None
    prefix_caching: bool
    speculation: bool
    compiled: bool
    cuda_graphs: bool
    max_num_seqs: int
    """Kernels are chosen by the batch's size, so a probe speaks for no larger one."""
    tensor_parallel_size: int

    def __str__(self) -> str:
        return ", ".join(
            [
                self.device,
                self.quantization or self.dtype,
                f"{'+'.join(self.attention)} attention",
                "batch-invariant" if self.batch_invariant else "not batch-invariant",
                "compiled" if self.compiled else "eager",
                *["CUDA graphs"] * self.cuda_graphs,
                f"batches up to {self.max_num_seqs}",
                f"tensor parallel {self.tensor_parallel_size}",
            ]
        )

    @property
    def flaw(self) -> str | None:
        """The first reason why this stack gives no guarantee, if there is one."""
        flaws = {
            f"it has no batch-invariant mode on {self.device}": self.device != "cuda",
            "its batch-invariant mode is off": not self.batch_invariant,
            f"its attention is not {ATTENTION} throughout": self.attention != (ATTENTION,),
            "the weights are quantised": self.quantization is not None,
            "it caches prefixes": self.prefix_caching,
            "it speculates": self.speculation,
        }
        return next((flaw for flaw, present in flaws.items() if present), None)


def refuse_unless_allowed(flaw: str | None, allowed: bool) -> None:
    if flaw and not allowed:
        raise InferenceError(Code.BAD_OPTIONS, f"vLLM can give no guarantee here: {flaw}. {ADVICE}")


def prepare_environment(*, invariant: bool) -> None:
    """Sets the variables that vLLM reads on import. Its worker process inherits them."""
    pins = {
        "VLLM_BATCH_INVARIANT": str(int(invariant)),
        "VLLM_USE_FLASHINFER_SAMPLER": "0",  # vllm#51187
    }
    for name, value in pins.items():
        if os.environ.setdefault(name, value) != value:
            raise InferenceError(
                Code.BAD_OPTIONS, f"{name} is {os.environ[name]!r}, and must be {value}. Unset it."
            )
    defaults = {
        "VLLM_NO_USAGE_STATS": "1",
        # This process has threads by now, which a fork would leave holding their locks.
        "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        # vLLM logs to stdout, and on a fault it prints the grammar, which quotes the document.
        "VLLM_LOGGING_CONFIG_PATH": str(Path(__file__).with_name("logging.json")),
        "LLGUIDANCE_LOG_LEVEL": "0",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
