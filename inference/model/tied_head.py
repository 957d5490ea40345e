"""Refuses a model whose config.json and weights disagree on its output matrix."""

import numpy as np

from inference.errors import InferenceError
from inference.model.files import ModelFiles
from inference.model.tensors import Safetensors, widen
from onrecord.errors import Code

TIED = ("lm_head.weight", "model.embed_tokens.weight")


def require_tied_head(files: ModelFiles) -> None:
    """For a model whose config ties the two. A fine-tuning may have trained them apart."""
    tensors = Safetensors(files.weights)
    if not all(name in tensors for name in TIED):
        return
    head, embedding = (tensors[name] for name in TIED)
    if head.dtype != embedding.dtype:
        head, embedding = widen(head), widen(embedding)
    if not np.array_equal(head, embedding):
        raise InferenceError(
            Code.UNSUPPORTED_MODEL,
            f"the config.json of {files.name} ties lm_head to the embedding, but its weights hold "
            "another lm_head. To use that one, as transformers does, set tie_word_embeddings to "
            "false in a copy of the model's folder.",
        )
