"""Loads a model's files into a torch engine."""

import contextlib
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, cast

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.pytorch_utils import Conv1D
from transformers.utils.logging import disable_progress_bar

from inference.decoding.decoder import DECODER_VERSION
from inference.engine import Capacity, EngineInfo
from inference.errors import InferenceError
from inference.host.devices import describe_device, find_device
from inference.loading import EngineOptions
from inference.model.chat import ChatTemplate
from inference.model.files import ModelFiles, find_model
from inference.model.vocabulary import Vocabulary
from inference.runtime.local import LocalEngine
from inference.torch.batched import BatchedRunner
from inference.torch.runner import TorchRunner
from onrecord.errors import Code

ENGINE_VERSION = "1.0"
NUMERICS_VERSION = 1
LIBRARIES = ("llguidance", "numpy", "tokenizers", "torch", "transformers")


def open_torch(options: EngineOptions, capacity: Capacity) -> LocalEngine:
    batched = options.engine == "torch-batched"  # The control, whose bits depend on the batch.
    device = find_device(options.device)
    files = find_model(options.model, options.commit, check=require_causal)
    with _loading(files):
        config = AutoConfig.from_pretrained(files.folder, trust_remote_code=False).get_text_config()
        vocabulary = Vocabulary(files, config.vocab_size)
        chat = ChatTemplate(files, vocabulary)
        context_length = config.max_position_embeddings
    loaded = load_model(files, device, options.precision)

    attention = loaded.config._attn_implementation
    # On a CPU the thread count decides bits, so it is part of the stack that is vouched for.
    threads = f", {capacity.threads} threads" if device.type == "cpu" else ""
    info = EngineInfo(
        engine=options.engine,
        engine_version=ENGINE_VERSION,
        numerics_version=NUMERICS_VERSION,
        decoder_version=DECODER_VERSION,
        model=files.identity,
        context_length=context_length,
        end_token_ids=vocabulary.end_token_ids,
        backend=f"{device.type}, {loaded.dtype}, {attention} attention{threads}",
        cache_mode=f"{'padded batches' if batched else 'one sequence'}, nothing shared",
        libraries={library: version(library) for library in LIBRARIES},
        hardware=describe_device(device),
        guarantee="none" if batched else "same-stack",
    )
    runner = (BatchedRunner if batched else TorchRunner)(loaded, capacity.threads)
    return LocalEngine(info, vocabulary, chat, runner, capacity, options.timeout)


def require_causal(files: ModelFiles) -> None:
    if (kind := files.config.get("model_type")) not in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        raise InferenceError(
            Code.UNSUPPORTED_MODEL,
            f"{files.name} is of the type {kind!r}, which transformers does not run as a causal "
            "model. Code that comes with a model is never run.",
        )


def load_model(files: ModelFiles, device: torch.device, precision: str | None) -> PreTrainedModel:
    load: Callable[..., Any] = AutoModelForCausalLM.from_pretrained
    # Its progress bar would overwrite the command's own.
    disable_progress_bar()  # type: ignore[no-untyped-call]
    with _loading(files):
        loaded, report = load(
            files.folder,
            # Most CPUs are slow in 16 bits.
            dtype=precision or ("float32" if device.type == "cpu" else "auto"),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        # transformers would fill these with random numbers, and only warn.
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"its weights lack {missing[0]}")
        loaded = loaded.to(device).eval()
    if device.type == "cpu" and loaded.dtype != torch.float32:
        # Without 16-bit instructions, torch is many times slower on GPT-2's layout of weights.
        for layer in loaded.modules():
            if isinstance(layer, Conv1D):
                layer.weight.data = layer.weight.data.t().contiguous().t()
    return cast(PreTrainedModel, loaded)


@contextlib.contextmanager
def _loading(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, AttributeError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InferenceError(
            Code.MODEL_UNAVAILABLE, f"cannot load {files.name}: {cause}"
        ) from error
