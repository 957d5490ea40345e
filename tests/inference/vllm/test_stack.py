"""What the vllm engine refuses. None of this needs vLLM, which `make test-vllm` runs for real."""

import os
import runpy
import sys
from unittest.mock import MagicMock

import pytest

from inference.vllm.stack import Stack, prepare_environment
from tests.inference.engine_calls import refused

INVARIANT = Stack(
    device="cuda",
    hardware="a GPU",
    dtype="bfloat16",
    attention=("TRITON_ATTN",),
    batch_invariant=True,
    quantization=None,
    prefix_caching=False,
    speculation=False,
    compiled=True,
    cuda_graphs=True,
    max_num_seqs=16,
    tensor_parallel_size=1,
)


def test_a_cpu_is_refused_unless_the_operator_allows_it(opened, tiny_folder):
    with refused("bad_options", "ONRECORD_ALLOW_UNGUARANTEED"):
        opened(tiny_folder, engine="vllm")
    with refused("bad_options", "mps"):
        opened(tiny_folder, engine="vllm", device="mps", allow_unguaranteed=True)


@pytest.mark.parametrize(
    "chosen",
    [
        {"device": "cpu"},
        {"attention": ("FLASH_ATTN",)},
        {"attention": ("FLASH_ATTN", "TRITON_ATTN")},
        {"attention": ()},
        {"batch_invariant": False},
        {"quantization": "gptq"},
        {"prefix_caching": True},
        {"speculation": True},
    ],
    ids=str,
)
def test_what_the_worker_really_chose_decides_the_guarantee(chosen):
    assert INVARIANT.flaw is None
    assert INVARIANT.model_copy(update=chosen).flaw


def test_a_larger_batch_is_another_back_end_and_so_needs_its_own_probe():
    assert str(INVARIANT.model_copy(update={"max_num_seqs": 256})) != str(INVARIANT)


@pytest.mark.parametrize(
    ("mode", "backend", "graphs", "recorded"),
    [
        (3, "inductor", 2, "compiled, CUDA graphs, batches"),
        (0, "inductor", 2, "eager, CUDA graphs, batches"),
        (3, "eager", 0, "eager, batches"),
    ],
)
def test_compilation_is_recorded_as_vllm_settled_it(monkeypatch, mode, backend, graphs, recorded):
    vllm, worker = MagicMock(), MagicMock()
    vllm.CompilationMode.NONE = vllm.CUDAGraphMode.NONE = 0
    for name in ("torch", "vllm", "vllm.config", "vllm.platforms"):
        monkeypatch.setitem(sys.modules, name, vllm)
    worker.vllm_config.model_config.enforce_eager = False
    worker.vllm_config.compilation_config = MagicMock(
        mode=mode, backend=backend, cudagraph_mode=graphs
    )
    told = runpy.run_module("inference.vllm.worker")["WorkerExtension"].onrecord_stack(worker)
    settled = {key: told[key] for key in ("compiled", "cuda_graphs")}
    assert recorded in str(INVARIANT.model_copy(update=settled))


def test_a_variable_that_contradicts_a_pin_is_refused_and_not_overridden(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    prepare_environment(invariant=True)
    assert (os.environ["VLLM_BATCH_INVARIANT"], os.environ["VLLM_NO_USAGE_STATS"]) == ("1", "1")
    os.environ["VLLM_USE_FLASHINFER_SAMPLER"] = "1"
    with refused("bad_options", "VLLM_USE_FLASHINFER_SAMPLER"):
        prepare_environment(invariant=True)
