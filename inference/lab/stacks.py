"""Runs two stacks over the same windows of a text, one after the other."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inference.decoding.decoder import Logits
from inference.errors import InferenceError
from inference.host.cores import usable_cores
from inference.lab.flips import Flips, flips, outcomes, top_two
from inference.lab.load import OnProgress
from inference.loading import PINNED_COMMITS, EngineOptions, open_engine, require_torch
from inference.model.files import ModelFiles, find_model
from inference.model.vocabulary import Vocabulary
from inference.runtime.local import LocalEngine
from onrecord.errors import Code

PRECISIONS = ("float32", "bfloat16", "float16")
"""Stacks that run transformers directly, one window a pass. They need no chat template."""
ENGINES = ("exact", "torch", "torch-batched")
"""The engines that expose whole rows of logits."""
CHARACTERS_PER_TOKEN = 64
"""More than any text averages. The rest of a long file is not even tokenised."""


def compare(
    options: EngineOptions,
    text: str,
    *,
    reference: str,
    against: str,
    windows: int,
    tokens: int,
    on_progress: OnProgress = lambda: None,
) -> Flips:
    for stack in (reference, against):
        _require(stack)
    commit = options.commit or PINNED_COMMITS.get(options.model)
    files = find_model(options.model, commit, check=lambda files: _check_window_fits(files, tokens))
    cut = _windows(files, text, windows, tokens)
    if against in ENGINES and against != reference:
        # An engine may refuse the model, and should before the reference has read the whole text.
        _open(against, options, files).close()

    def rows(stack: str) -> Iterator[Logits]:
        run = _in_precision if stack in PRECISIONS else _in_engine
        for window in run(stack, options, files, cut):
            on_progress()
            yield window

    return flips(outcomes([top_two(window) for window in rows(reference)], rows(against)))


def _require(stack: str) -> None:
    if stack not in PRECISIONS + ENGINES:
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"{stack!r} is no precision, and no engine that shows its logits. "
            f"Use one of: {', '.join(PRECISIONS + ENGINES)}.",
        )
    if stack != "exact":
        require_torch(stack)


def _check_window_fits(files: ModelFiles, tokens: int) -> None:
    config = files.config.get("text_config", files.config)
    if "vocab_size" not in config:
        raise InferenceError(Code.UNSUPPORTED_MODEL, f"{files.name} is not a language model.")
    context = config.get("max_position_embeddings") or config.get("n_positions") or tokens
    if tokens > context:
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"a window of {tokens} tokens does not fit the context of {context}. Shorten it.",
        )


def _windows(files: ModelFiles, text: str, count: int, tokens: int) -> list[list[int]]:
    vocabulary = Vocabulary(files, files.config.get("text_config", files.config)["vocab_size"])
    ids = vocabulary.encode(text[: count * tokens * CHARACTERS_PER_TOKEN])
    if len(ids) < count * tokens:
        raise InferenceError(
            Code.BAD_OPTIONS,
            f"the text has {len(ids):,} tokens, which fill {len(ids) // tokens} windows of "
            f"{tokens} and not {count}. Ask for fewer, or give a longer text.",
        )
    return [ids[start : start + tokens] for start in range(0, count * tokens, tokens)]


def _in_precision(
    precision: str, options: EngineOptions, files: ModelFiles, windows: Sequence[list[int]]
) -> Iterator[Logits]:
    from inference.torch.precision import in_precision

    threads = options.threads or usable_cores()
    return map(in_precision(files, precision, options.device, threads), windows)


def _open(name: str, options: EngineOptions, files: ModelFiles) -> LocalEngine:
    engine = open_engine(replace(options.beside(name), commit=files.commit))
    assert isinstance(engine, LocalEngine)
    return engine


def _in_engine(
    name: str, options: EngineOptions, files: ModelFiles, windows: Sequence[list[int]]
) -> Iterator[Logits]:
    with contextlib.closing(_open(name, options, files)) as engine:

        async def together(batch: Sequence[list[int]]) -> list[Logits]:
            return await asyncio.gather(*map(engine.logits, batch))

        for start in range(0, len(windows), options.max_batch):
            yield from asyncio.run(together(windows[start : start + options.max_batch]))
