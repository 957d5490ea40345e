"""The exact engine: a local engine that also gives hidden states."""

from collections.abc import Sequence
from itertools import pairwise

from inference.errors import InferenceError
from inference.exact.scheduler import Scheduler
from inference.exact.sequence import StatesCall
from inference.hidden_states import HiddenStates, Tokens
from inference.runtime.local import LocalEngine
from onrecord.errors import Code


class ExactEngine(LocalEngine):
    _runner: Scheduler

    @property
    def num_layers(self) -> int:
        return self._runner.num_layers

    def tokenize(self, text: str) -> Tokens:
        return Tokens(*self._vocabulary.encode_with_ends(self._vocabulary.readable(text)))

    async def hidden_states(self, tokens: Sequence[int], layers: Sequence[int]) -> HiddenStates:
        if not layers or any(a >= b for a, b in pairwise([0, *layers, self.num_layers])):
            raise InferenceError(
                Code.BAD_REQUEST,
                f"{self.info.model.name} has no hidden states after the layers {list(layers)}. "
                f"Name layers from 1 to {self.num_layers - 1}, in rising order.",
            )
        states: HiddenStates = await self._submit(StatesCall(list(tokens), 0, tuple(layers)))
        return states
