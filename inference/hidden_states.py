"""The protocol of an engine that gives bit-exact hidden states, which heads are fitted to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from inference.engine import Conditions, EngineInfo

STATES_DIGEST_SCHEME = "sha256-of-hidden-states/float32-le"


class Tokens(NamedTuple):
    ids: list[int]
    ends: list[int]
    """The offset in the text at which each token ends. A character's bytes share one."""


@dataclass(frozen=True, eq=False)
class HiddenStates:
    values: NDArray[np.float32]
    """[layer][token][dimension]: the residual stream, before any norm."""
    conditions: Conditions

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.values, "<f4").data).hexdigest()


@runtime_checkable
class StatesEngine(Protocol):
    """Safe to call from any thread and any event loop. Only `exact` is one."""

    @property
    def info(self) -> EngineInfo: ...

    @property
    def num_layers(self) -> int: ...

    def tokenize(self, text: str) -> Tokens:
        """Tokenises plain text. No part of it becomes a control token."""

    async def hidden_states(self, tokens: Sequence[int], layers: Sequence[int]) -> HiddenStates:
        """Each token's state after so many layers. Raises InferenceError.

        `layers` rises from 1 and stops short of `num_layers`. No later layer is run.
        """
