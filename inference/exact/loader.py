"""Loads a model's files into an exact engine."""

from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

from inference.decoding.decoder import DECODER_VERSION
from inference.engine import Capacity, EngineInfo
from inference.errors import InferenceError
from inference.exact.engine import ExactEngine
from inference.exact.known_answer import known_answer_test
from inference.exact.numba.backend import numba_backend
from inference.exact.numba.transformer import page_floats
from inference.exact.packed_file import map_packed, write_packed
from inference.exact.scheduler import Scheduler
from inference.exact.target import PAGE_TOKENS
from inference.exact.transformer import Backend
from inference.host.disk_cache import cached, file_sha256, file_stamp
from inference.loading import EngineOptions, require_torch
from inference.model.architecture import Architecture, read_architecture
from inference.model.chat import ChatTemplate
from inference.model.files import ModelFiles, find_model
from inference.model.tensors import Safetensors, Tensors
from inference.model.tied_head import require_tied_head
from inference.model.vocabulary import Vocabulary
from onrecord.errors import Code

ENGINE_VERSION = "1.1"
LIBRARIES = ("llguidance", "numpy", "tokenizers")
PACKER_SOURCES = (
    "exact/numba/layout.py",
    "exact/numba/packing.py",
    "exact/packed_file.py",
    "model/tensors.py",
    "model/weights.py",
    "numerics/constants.py",
    "numerics/quantisation.py",
)
CACHE_MODES = {1: "paged float32, shared prefixes", 2: "paged int16, shared prefixes"}
LARGEST_PAGE_TOKENS = 32


def open_exact(options: EngineOptions, capacity: Capacity) -> ExactEngine:
    device_backend = _device_backend(options)
    model, cache_mb = options.model, options.cache_budget_mb
    try:
        files = find_model(model, options.commit, check=_architecture)
        architecture = _architecture(files)
        # A replay must run the embedding as the first release did.
        if architecture.ties_embeddings and not options.is_replay:
            require_tied_head(files)
        tensors = Safetensors(files.weights)
        weight_type = tensors.weight_type if options.numerics == 1 else "int8"
        backend = device_backend or numba_backend(weight_type)
        num_pages = _num_pages(architecture, weight_type, cache_mb)
        vocabulary = Vocabulary(files, architecture.vocabulary_size)
        chat = ChatTemplate(files, vocabulary)
        packed = _load_weights(files, architecture, backend)
    except OSError as error:
        raise InferenceError(Code.MODEL_UNAVAILABLE, f"cannot read {model}: {error}") from error

    try:
        transformer = backend.build(
            architecture, packed, num_pages=num_pages, max_rows=backend.max_rows
        )
    except (OSError, OverflowError, RuntimeError) as error:
        raise InferenceError(
            Code.BAD_OPTIONS, f"cannot reserve a cache of {cache_mb} MiB ({error}). Choose less."
        ) from error
    info = EngineInfo(
        engine="exact",
        engine_version=ENGINE_VERSION,
        numerics_version=backend.numerics,
        decoder_version=DECODER_VERSION,
        model=files.identity,
        context_length=transformer.context_length,
        end_token_ids=vocabulary.end_token_ids,
        backend=backend.name,
        cache_mode=CACHE_MODES[backend.numerics],
        libraries={name: version(name) for name in sorted(LIBRARIES + backend.libraries)},
        hardware=backend.hardware,
        guarantee="portable",
    )
    scheduler = Scheduler(transformer, known_answer_test(backend))
    return ExactEngine(info, vocabulary, chat, scheduler, capacity, options.timeout)


def _device_backend(options: EngineOptions) -> Backend | None:
    """None for Numba, whose kernels depend on the model's files."""
    if options.backend == "numba":
        if options.device != "cpu":
            raise InferenceError(
                Code.BAD_OPTIONS,
                f"the numba back end runs only on the CPU. For {options.device}, set "
                "ONRECORD_BACKEND to torch.",
            )
        return None
    if options.numerics == 1:
        detail = "numerics 1 has no torch back end. Set ONRECORD_NUMERICS to 2, or use numba."
        raise InferenceError(Code.BAD_OPTIONS, detail)
    require_torch("the torch back end")
    from inference.exact.torch.backend import torch_backend

    return torch_backend(options.device)


def _architecture(files: ModelFiles) -> Architecture:
    return read_architecture(files.name, files.config)


def _num_pages(architecture: Architecture, weight_type: str, cache_mb: int) -> int:
    """The same for both back ends, though torch's pages are a little smaller than Numba's."""
    pages = (cache_mb << 20) // (4 * page_floats(architecture, weight_type))
    if pages * PAGE_TOKENS < LARGEST_PAGE_TOKENS:
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"a cache of {cache_mb} MiB does not hold {LARGEST_PAGE_TOKENS} tokens. Add more.",
        )
    # Pages follow the CPU's vector width. The context shapes prompts, so it must not.
    return pages - pages % (LARGEST_PAGE_TOKENS // PAGE_TOKENS)


def _load_weights(files: ModelFiles, architecture: Architecture, backend: Backend) -> Tensors:
    stamps = [file_stamp(path) for path in files.weights]
    tensors = Safetensors(files.weights)

    def write(file: BinaryIO) -> None:
        try:
            write_packed(file, backend.pack(architecture, tensors))
        except InferenceError as error:
            raise InferenceError(error.code, f"cannot run {files.name}: {error.detail}.") from error
        if stamps != [file_stamp(path) for path in files.weights]:
            raise InferenceError(
                Code.MODEL_UNAVAILABLE, f"{files.name} changed while it was being read. Try again."
            )

    with ThreadPoolExecutor(1) as beside:  # On a first start, each of the two takes seconds.
        compiling = beside.submit(backend.warm_up)
        packer = (file_sha256(Path(__file__).parents[1] / name) for name in PACKER_SOURCES)
        layout = f"{architecture} {backend.weight_type} {backend.layout} {' '.join(packer)}"
        key = f"{files.identity.weights_sha256} {layout}"
        packed = cached("weights", key, write, map_packed)
        compiling.result()
    return packed
