"""Reports the effective configuration from inside vLLM's worker, the only place that knows it."""

from typing import Any

import torch
from vllm import envs
from vllm.config import CompilationMode, CUDAGraphMode
from vllm.platforms import current_platform


class WorkerExtension:
    """vLLM mixes this into its worker's class."""

    def onrecord_stack(self: Any) -> dict[str, object]:
        config = self.vllm_config
        # vLLM settles these itself, by platform, model and environment, whatever was asked for.
        compilation = config.compilation_config
        is_traced = compilation.mode != CompilationMode.NONE
        layers = compilation.static_forward_context.values()
        attending = (layer for layer in layers if hasattr(layer, "get_attn_backend"))
        hardware = current_platform.get_device_name()
        if current_platform.is_cuda_alike():
            runtime = f"CUDA {torch.version.cuda}" if torch.version.cuda else torch.version.hip
            hardware += f", {runtime}"
        return {
            "device": current_platform.device_type,
            "hardware": hardware,
            "dtype": str(config.model_config.dtype).removeprefix("torch."),
            "attention": sorted({layer.get_attn_backend().get_name() for layer in attending}),
            "batch_invariant": bool(envs.VLLM_BATCH_INVARIANT),
            "quantization": config.model_config.quantization,
            "prefix_caching": bool(config.cache_config.enable_prefix_caching),
            "speculation": config.speculative_config is not None,
            "compiled": is_traced and compilation.backend != "eager",
            "cuda_graphs": compilation.cudagraph_mode not in (None, CUDAGraphMode.NONE),
            "max_num_seqs": config.scheduler_config.max_num_seqs,
            "tensor_parallel_size": config.parallel_config.tensor_parallel_size,
        }
