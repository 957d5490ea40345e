"""A model's tensors by their role, whatever its family calls them, with their shapes checked."""

from typing import NamedTuple

import numpy as np

from inference.errors import InferenceError
from inference.model.architecture import Architecture
from inference.model.tensors import Tensor, Tensors, widen
from onrecord.errors import Code


class Projection(NamedTuple):
    weights: Tensor
    """[output][input], in the type of the file."""
    bias: Tensor


class LayerWeights(NamedTuple):
    attention_gain: Tensor
    query: Projection
    key: Projection
    value: Projection
    head_gains: Tensor
    """The gains of the query norm, then those of the key norm. Ones where there are none."""
    output: Projection
    mlp_gain: Tensor
    gate: Projection
    up: Projection
    down: Projection


def stacked(*projections: Projection) -> Projection:
    """One projection with the outputs of several."""
    weights, biases = zip(*projections, strict=True)
    is_mixed = len({matrix.dtype for matrix in weights}) > 1
    matrices = [widen(matrix) if is_mixed else matrix for matrix in weights]
    return Projection(np.concatenate(matrices), np.concatenate(biases))


class ModelWeights:
    """Reads each tensor when it is asked for. Raises InferenceError if one is missing or wrong."""

    def __init__(self, architecture: Architecture, tensors: Tensors) -> None:
        self._shape, self._tensors = architecture, tensors

    def embedding(self) -> Projection:
        shape = self._shape
        return self._projection("model.embed_tokens", shape.vocabulary_size, shape.hidden_size)

    def unembedding(self) -> Projection:
        return self._projection("lm_head", self._shape.vocabulary_size, self._shape.hidden_size)

    def final_gain(self) -> Tensor:
        return self._gain("model.norm", self._shape.hidden_size)

    def layer(self, index: int) -> LayerWeights:
        shape, prefix = self._shape, f"model.layers.{index}"
        hidden, head, attention = shape.hidden_size, shape.head_size, f"{prefix}.self_attn"
        head_gains = np.ones(2 * head, np.float32)
        if shape.has_head_norms:
            head_gains = np.concatenate([self._gain(f"{attention}.{n}_norm", head) for n in "qk"])
        return LayerWeights(
            self._gain(f"{prefix}.input_layernorm", hidden),
            self._projection(f"{attention}.q_proj", shape.num_heads * head, hidden),
            self._projection(f"{attention}.k_proj", shape.num_kv_heads * head, hidden),
            self._projection(f"{attention}.v_proj", shape.num_kv_heads * head, hidden),
            head_gains,
            self._projection(f"{attention}.o_proj", hidden, shape.num_heads * head),
            self._gain(f"{prefix}.post_attention_layernorm", hidden),
            *self._mlp(prefix),
        )

    def _mlp(self, prefix: str) -> tuple[Projection, Projection, Projection]:
        hidden, mlp = self._shape.hidden_size, self._shape.mlp_size
        if not self._shape.has_fused_mlp:
            gate, up = (
                self._projection(f"{prefix}.mlp.{n}_proj", mlp, hidden) for n in ("gate", "up")
            )
            return gate, up, self._projection(f"{prefix}.mlp.down_proj", hidden, mlp)
        weights, bias = self._projection(f"{prefix}.shared_mlp.input_linear", 2 * mlp, hidden)
        down = self._projection(f"{prefix}.shared_mlp.output_linear", hidden, mlp)
        return Projection(weights[:mlp], bias[:mlp]), Projection(weights[mlp:], bias[mlp:]), down

    def _projection(self, name: str, outputs: int, inputs: int) -> Projection:
        weights = self._tensor(f"{name}.weight", outputs, inputs)
        if f"{name}.bias" in self._tensors:
            return Projection(weights, widen(self._tensor(f"{name}.bias", outputs)))
        return Projection(weights, np.zeros(outputs, np.float32))

    def _gain(self, name: str, size: int) -> Tensor:
        return widen(self._tensor(f"{name}.weight", size))

    def _tensor(self, name: str, *shape: int) -> Tensor:
        tensor = self._tensors.get(name)
        if tensor is None or tensor.shape != shape:
            found = "is missing" if tensor is None else f"has shape {tensor.shape}"
            problem = f"{found}, where config.json implies shape {shape}"
        elif tensor.dtype == np.float16 and not np.isfinite(tensor).all():
            problem = "holds an infinity or a NaN"  # Which not every CPU's kernels would widen.
        else:
            return tensor
        raise InferenceError(Code.UNSUPPORTED_MODEL, f"the tensor {name} {problem}")
