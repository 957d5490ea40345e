"""Starts vLLM on a model's files, and asks its worker what it really runs."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from inference.decoding.top_logprobs import DECODER_VERSION, TOP_TOKENS
from inference.engine import Capacity, EngineInfo
from inference.errors import InferenceError
from inference.loading import EngineOptions
from inference.model.chat import ChatTemplate
from inference.model.files import ModelFiles, find_model
from inference.model.tied_head import require_tied_head
from inference.model.vocabulary import Vocabulary
from inference.runtime.event_loop import BackgroundLoop
from inference.vllm.engine import VllmEngine
from inference.vllm.stack import ATTENTION, Stack, prepare_environment, refuse_unless_allowed
from onrecord.errors import Code

ENGINE_VERSION = "1.0"
NUMERICS_VERSION = 1
LIBRARIES = ("llguidance", "tokenizers", "torch", "transformers", "triton", "vllm")
PROBED_BATCH = 16
"""The probe tries this batch size whatever is configured, and vLLM's own limit cannot be moved."""


def open_vllm(options: EngineOptions, capacity: Capacity) -> VllmEngine:
    device, allow_unguaranteed = options.device, options.allow_unguaranteed
    invariant = _prepare(device, allow_unguaranteed)

    def check(files: ModelFiles) -> None:
        if "quantization_config" in files.config:
            refuse_unless_allowed("the weights are quantised", allow_unguaranteed)

    files = find_model(options.model, options.commit, check)
    # vLLM skips a tied lm_head. A replay must run what the answer did.
    is_quantised = "quantization_config" in files.config
    if files.config.get("tie_word_embeddings") and not options.is_replay and not is_quantised:
        require_tied_head(files)
    background, llm = BackgroundLoop(capacity, options.timeout), None

    async def start() -> VllmEngine:
        nonlocal llm
        llm = _start(files, _arguments(device, invariant, capacity, options.cache_budget_mb))
        [reported] = await llm.collective_rpc("onrecord_stack")
        stack = Stack.model_validate(reported)
        refuse_unless_allowed(stack.flaw, allow_unguaranteed)
        vocabulary = Vocabulary(files, llm.model_config.get_vocab_size())
        info = _describe(files, vocabulary, stack, llm.model_config.max_model_len)
        return VllmEngine(info, vocabulary, ChatTemplate(files, vocabulary), llm, background)

    async def stop() -> None:
        if llm:
            llm.shutdown()

    try:
        return background.submit(start).result()
    except BaseException:
        background.close(stop)
        raise


def _prepare(device: str, allow_unguaranteed: bool) -> bool:
    """Checks the device and sets vLLM's environment. Returns whether it will be batch-invariant."""
    if device not in ("cpu", "cuda"):
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"vLLM cannot use the device {device!r}. Set ONRECORD_DEVICE to cuda, and choose among "
            "GPUs with CUDA_VISIBLE_DEVICES.",
        )
    if device == "cpu":
        # There the flag changes nothing, and vLLM does not reliably refuse it.
        flaw = "it has no batch-invariant mode on a CPU (for a GPU, set ONRECORD_DEVICE=cuda)"
        refuse_unless_allowed(flaw, allow_unguaranteed)
    if not find_spec("vllm"):
        raise InferenceError(
            Code.UNKNOWN_ENGINE, "the vllm engine is not installed. Run: pip install '.[vllm]'"
        )
    prepare_environment(invariant=device == "cuda")
    from vllm.platforms import current_platform as platform

    if platform.device_type != device:
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"ONRECORD_DEVICE is {device}, but the vLLM that is installed finds "
            f"{platform.device_type or 'no device that it was built for'}.",
        )
    if device == "cuda" and not _can_be_invariant(platform):
        flaw = "its batch-invariant mode needs CUDA capability 8.0 or an AMD Instinct"
        refuse_unless_allowed(flaw, allow_unguaranteed)
        del os.environ["VLLM_BATCH_INVARIANT"]
        return False
    return device == "cuda"


def _can_be_invariant(platform: Any) -> bool:
    if platform.is_rocm():
        from vllm.platforms.rocm import on_gfx9

        return bool(on_gfx9())
    return bool(platform.has_device_capability(80))


def _arguments(device: str, invariant: bool, capacity: Capacity, cache_mb: int) -> dict[str, Any]:
    from vllm.config import StructuredOutputsConfig

    return {
        # Most CPUs are slow in 16 bits, and take minutes to compile for.
        "dtype": "float32" if device == "cpu" else "auto",
        "enforce_eager": device == "cpu",
        "attention_backend": ATTENTION if invariant else None,
        "enable_prefix_caching": False,
        "tensor_parallel_size": 1,
        "structured_outputs_config": StructuredOutputsConfig(backend="guidance"),
        "generation_config": "vllm",  # Else the model's files would set the sampling.
        "logprobs_mode": "raw_logprobs",
        "max_logprobs": TOP_TOKENS,
        "max_num_seqs": max(capacity.max_batch, PROBED_BATCH),
        "kv_cache_memory_bytes": cache_mb << 20,
        # With the cache's size given, this is only how much has to be free at the start. The
        # default, nearly all, would keep a probe's engine from starting beside a server's.
        "gpu_memory_utilization": 0.1,
        "max_model_len": -1,  # The model's context, or as much of it as fits in the cache.
        "load_format": "safetensors",
        "trust_remote_code": False,
        "worker_extension_cls": "inference.vllm.worker.WorkerExtension",
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
    }


def _start(files: ModelFiles, arguments: dict[str, Any]) -> Any:
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.v1.engine.async_llm import AsyncLLM

    try:
        return AsyncLLM.from_engine_args(AsyncEngineArgs(model=str(files.folder), **arguments))
    except Exception as error:  # vLLM raises nothing narrower.
        cause = " ".join(str(error).split())[:300]
        raise InferenceError(
            Code.MODEL_UNAVAILABLE, f"vLLM cannot load {files.name}: {cause}"
        ) from error


def _describe(
    files: ModelFiles, vocabulary: Vocabulary, stack: Stack, context_length: int
) -> EngineInfo:
    # By module and not by distribution: for ROCm, triton is published under another name.
    modules = [import_module(library) for library in LIBRARIES if find_spec(library)]
    return EngineInfo(
        engine="vllm",
        engine_version=ENGINE_VERSION,
        numerics_version=NUMERICS_VERSION,
        decoder_version=DECODER_VERSION,
        model=files.identity,
        context_length=context_length,
        end_token_ids=vocabulary.end_token_ids,
        backend=str(stack),
        cache_mode=f"paged, {'shared prefixes' if stack.prefix_caching else 'nothing shared'}",
        libraries={module.__name__: str(module.__version__) for module in modules},
        hardware=stack.hardware,
        guarantee="none" if stack.flaw else "same-stack",
    )
