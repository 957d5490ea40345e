"""Loads a model's files into an exact engine."""

import platform
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO

from inference.decoding.decoder import DECODER_VERSION
from inference.engine import Capacity, EngineInfo
from inference.errors import InferenceError
from inference.exact import packing, target
from inference.exact.engine import ExactEngine
from inference.exact.known_answer import known_answer_test
from inference.exact.layout import PAGE_TOKENS
from inference.exact.native import load_forward
from inference.exact.scheduler import PASS_ROWS, Scheduler
from inference.exact.transformer import Transformer, page_floats
from inference.host.disk_cache import cached, file_sha256, file_stamp
from inference.loading import EngineOptions
from inference.model.architecture import Architecture, read_architecture
from inference.model.chat import ChatTemplate
from inference.model.files import ModelFiles, find_model
from inference.model.tensors import Safetensors, Tensors
from inference.model.tied_head import require_tied_head
from inference.model.vocabulary import Vocabulary
from inference.numerics.constants import NUMERICS_VERSION
from onrecord.errors import Code

ENGINE_VERSION = "1.1"
LIBRARIES = ("llguidance", "llvmlite", "numba", "numpy", "tokenizers")
PACKER_SOURCES = ("layout.py", "packing.py", "../numerics/rotary.py", "../model/tensors.py")
LARGEST_PAGE_TOKENS = 32


def open_exact(options: EngineOptions, capacity: Capacity) -> ExactEngine:
    if options.device != "cpu":
        detail = f"the exact engine runs only on the CPU. For {options.device}, use torch."
        raise InferenceError(Code.BAD_OPTIONS, detail)
    model, cache_mb = options.model, options.cache_mb
    try:
        files = find_model(model, options.commit, check=_architecture)
        architecture = _architecture(files)
        # A replay names its numerics, and must run the embedding as the first release did.
        if architecture.ties_embeddings and options.numerics is None:
            require_tied_head(files)
        num_pages = _num_pages(architecture, cache_mb)
        vocabulary = Vocabulary(files, architecture.vocabulary_size)
        chat = ChatTemplate(files, vocabulary)
        packed, weight_type = _load_weights(files, architecture)
    except OSError as error:
        raise InferenceError(Code.MODEL_UNAVAILABLE, f"cannot read {model}: {error}") from error

    try:
        transformer = Transformer(
            architecture, packed, weight_type, num_pages=num_pages, max_rows=PASS_ROWS
        )
    except (OSError, OverflowError) as error:
        raise InferenceError(
            Code.BAD_OPTIONS, f"cannot reserve a cache of {cache_mb} MiB ({error}). Choose less."
        ) from error
    info = EngineInfo(
        engine="exact",
        engine_version=ENGINE_VERSION,
        numerics_version=NUMERICS_VERSION,
        decoder_version=DECODER_VERSION,
        model=files.identity,
        context_length=transformer.context_length,
        end_token_ids=vocabulary.end_token_ids,
        backend=f"numba, {target.TILE_ROWS}x{target.LANES} tiles, {weight_type} weights",
        cache_mode="paged float32, shared prefixes",
        libraries={library: version(library) for library in LIBRARIES},
        hardware=f"{platform.machine()} {target.CPU}",
        guarantee="portable",
    )
    scheduler = Scheduler(transformer, known_answer_test(weight_type))
    return ExactEngine(info, vocabulary, chat, scheduler, capacity, options.timeout)


def _architecture(files: ModelFiles) -> Architecture:
    return read_architecture(files.name, files.config)


def _num_pages(architecture: Architecture, cache_mb: int) -> int:
    pages = (cache_mb << 20) // (4 * page_floats(architecture))
    if pages * PAGE_TOKENS < LARGEST_PAGE_TOKENS:
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"a cache of {cache_mb} MiB does not hold {LARGEST_PAGE_TOKENS} tokens. Add more.",
        )
    # Pages follow the CPU's vector width. The context shapes prompts, so it must not.
    return pages - pages % (LARGEST_PAGE_TOKENS // PAGE_TOKENS)


def _load_weights(files: ModelFiles, architecture: Architecture) -> tuple[Tensors, str]:
    stamps = [file_stamp(path) for path in files.weights]
    tensors = Safetensors(files.weights)

    def write(file: BinaryIO) -> None:
        try:
            packing.write_packed(file, packing.pack(architecture, tensors, tensors.weight_type))
        except InferenceError as error:
            raise InferenceError(error.code, f"cannot run {files.name}: {error.detail}.") from error
        if stamps != [file_stamp(path) for path in files.weights]:
            raise InferenceError(
                Code.MODEL_UNAVAILABLE, f"{files.name} changed while it was being read. Try again."
            )

    with ThreadPoolExecutor(1) as beside:  # On a first start, each of the two takes seconds.
        compiling = beside.submit(load_forward, tensors.weight_type)
        packer = (file_sha256(Path(__file__).parent / name) for name in PACKER_SOURCES)
        layout = f"{architecture} {tensors.weight_type} {target.LANES} {' '.join(packer)}"
        key = f"{files.identity.weights_sha256} {layout}"
        packed = cached("weights", key, write, packing.map_packed)
        compiling.result()
    return packed, tensors.weight_type
