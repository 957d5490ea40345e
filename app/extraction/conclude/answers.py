"""Parses an answer into JSON nodes with byte offsets, and computes each one's confidence."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from inference.engine import Answer
from inference.prefixes import common_prefix
from ledger.format.fields import ClosestChoice
from onrecord.errors import Code, RefusalError

_TOKEN = rb'"(?:[^"\\]|\\.)*"|[\[\]{}]|[^\s,:\[\]{}"]+'


@dataclass(frozen=True)
class JsonNode:
    value: "str | bool | list[JsonNode] | dict[str, JsonNode] | None"
    start: int
    end: int
    """Offsets into the answer's UTF-8 bytes."""


class Certainty(NamedTuple):
    confidence: float | None
    closest: ClosestChoice | None


class Branch(NamedTuple):
    """Where another value parts from the one written, and how far behind the model put it."""

    step: int
    is_runner_up: bool
    """True too where the runner-up was not reported, and so may be this value."""
    margin: float
    """In logits. A value that was not even the runner-up is behind by more than this."""


class _Fork(NamedTuple):
    """A decoding step that had a runner-up token."""

    start: int
    offset: int
    """Where the runner-up diverges from the answer, or else the chosen token's last byte."""
    alternative: bytes
    """The answer up to and including the runner-up. Empty if that is the same text."""
    choice: ClosestChoice

    def changes(self, node: JsonNode) -> bool:
        return bool(self.alternative) and self.offset < node.end


class _Bound(NamedTuple):
    """A step whose runner-up was not reported. Its margin is taken at the lower bound."""

    step: int
    start: int
    end: int
    margin: float

    def touches(self, node: JsonNode) -> bool:
        return self.start < node.end and node.start < self.end


class ParsedOutput:
    def __init__(self, call: int, answer: Answer) -> None:
        self.call = call
        if answer.finish_reason == "length":
            raise RefusalError(
                Code.OUTPUT_CUT_OFF,
                f"the answer to call {call + 1} was cut off at its limit of tokens; "
                "raise or remove the extractor's parameters.max_tokens",
            )
        try:
            json.loads(answer.text, parse_int=str)
            self._bytes = answer.text.encode()
            tokens = re.finditer(_TOKEN, self._bytes)
            self.root = _parse_node(next(tokens), tokens)
        except (ValueError, RecursionError) as error:
            raise self.invalid(f"is not valid JSON ({error})") from None
        self._steps = answer.steps
        self._step_ends = [step.end for step in answer.steps]
        self._forks = list(self._find_forks(answer))
        starts = [0, *(step.end for step in answer.steps)]
        self._bounds = [
            _Bound(index, start, step.end, step.least_margin)
            for index, (start, step) in enumerate(zip(starts, answer.steps, strict=False))
            if step.least_margin is not None
        ]

    def invalid(self, problem: str) -> RefusalError:
        return RefusalError(
            Code.OUTPUT_INVALID,
            f"the answer to call {self.call + 1} {problem}; use an engine that follows the grammar",
        )

    def members(self, node: JsonNode, names: list[str]) -> dict[str, JsonNode]:
        if not isinstance(node.value, dict) or node.value.keys() != set(names):
            raise self.invalid(f"is not an object with the keys {', '.join(names)}")
        return node.value

    def certainty(
        self, node: JsonNode, harmless: Callable[[bytes], bool] = lambda _: False
    ) -> Certainty:
        """The probability that each token of a value beats its runner-up.

        `harmless` takes the value's prefix ending in a runner-up, and says whether to ignore it.
        """
        inside = self._forks_in(node)
        rivals = [
            f for f in inside if f.changes(node) and not harmless(f.alternative[node.start :])
        ]
        return self._combine(rivals, inside, [one for one in self._bounds if one.touches(node)])

    def length_certainty(self, node: JsonNode) -> Certainty:
        """Like `certainty`, for the choices between adding an item to a list and closing it."""
        items = node.value if isinstance(node.value, list) else []
        between = [
            fork
            for fork in self._forks_in(node)
            if not any(item.start <= fork.offset < item.end for item in items)
        ]
        rivals = [fork for fork in between if fork.changes(node)]
        bounds = [
            bound
            for bound in self._bounds
            if bound.touches(node)
            and not any(item.start < bound.start and bound.end <= item.end for item in items)
        ]
        return self._combine(rivals, between, bounds)

    def branch(self, node: JsonNode, other: bytes) -> Branch | None:
        """None if the model had no choice at the step where `other` would have differed."""
        written = self._bytes[: node.start] + other
        shared = node.start + common_prefix(self._bytes[node.start :], other)
        if (index := bisect_right(self._step_ends, shared)) == len(self._steps):
            return None
        step = self._steps[index]
        if step.runner_up is None or step.margin is None:
            return None if step.least_margin is None else Branch(index, True, step.least_margin)
        start = self._step_ends[index - 1] if index else 0
        rival = self._bytes[:start] + step.runner_up.text.encode()
        leads_there = written.startswith(rival) or rival.startswith(written)
        return Branch(index, leads_there and len(rival) > shared, step.margin)

    def value_branches(self, node: JsonNode, harmless: Callable[[bytes], bool]) -> list[Branch]:
        """The steps of a value at which the runner-up, known or not, would have changed it."""
        known = [
            Branch(fork.choice.step, True, fork.choice.margin)
            for fork in self._forks_in(node)
            if fork.changes(node) and not harmless(fork.alternative[node.start :])
        ]
        bounds = (one for one in self._bounds if one.touches(node))
        return known + [Branch(one.step, True, one.margin) for one in bounds]

    def rivals(self, node: JsonNode) -> list[ClosestChoice]:
        """The steps inside a value whose runner-up would have written another text there."""
        return [fork.choice for fork in self._forks_in(node) if fork.changes(node)]

    def _forks_in(self, node: JsonNode) -> list[_Fork]:
        return [fork for fork in self._forks if node.start <= fork.offset and fork.start < node.end]

    def _combine(self, rivals: list[_Fork], forks: list[_Fork], bounds: list[_Bound]) -> Certainty:
        if not self._steps:
            return Certainty(None, None)
        margins = [*(fork.choice.margin for fork in rivals), *(bound.margin for bound in bounds)]
        chance = math.prod(1 / (1 + math.exp(-max(margin, -50))) for margin in margins)
        choices = (fork.choice for fork in rivals or forks)
        closest = min(choices, key=lambda one: one.margin, default=None)
        if closest and not rivals:
            closest = closest.model_copy(update={"harmless": True})
        return Certainty(round(chance, 4), closest)

    def _find_forks(self, answer: Answer) -> Iterator[_Fork]:
        start = 0
        for index, step in enumerate(answer.steps):
            if step.runner_up is not None and step.margin is not None:
                rival = step.runner_up.text.encode()
                shared = len(rival)
                while shared and not self._bytes.startswith(rival[:shared], start):
                    shared -= 1
                choice = ClosestChoice(
                    call=self.call,
                    step=index,
                    chosen=step.chosen.text,
                    runner_up=step.runner_up.text,
                    margin=step.margin,
                )
                if shared < len(rival):
                    yield _Fork(start, start + shared, self._bytes[:start] + rival, choice)
                else:  # A runner-up that spells the same text in other tokens is no rival.
                    yield _Fork(start, max(start, step.end - 1), b"", choice)
            start = step.end


def least_certain(certainties: list[Certainty]) -> Certainty:
    def strength(one: Certainty) -> tuple[float, bool, float]:
        if one.closest is None:
            return one.confidence or 0, True, math.inf
        return one.confidence or 0, one.closest.harmless, one.closest.margin

    if any(one.confidence is None for one in certainties):
        return Certainty(None, None)
    return min(certainties, key=strength, default=Certainty(None, None))


def _parse_node(token: re.Match[bytes], rest: Iterator[re.Match[bytes]]) -> JsonNode:
    if token[0] not in (b"[", b"{"):
        value = json.loads(token[0], parse_int=str, parse_float=str, parse_constant=str)
        if isinstance(value, str):
            value.encode()  # Raises on a lone surrogate, which could not be stored.
        return JsonNode(value, *token.span())
    children = []
    while (inner := next(rest))[0] not in (b"]", b"}"):
        children.append(_parse_node(inner, rest))
    if token[0] == b"[":
        return JsonNode(children, token.start(), inner.end())
    members = {str(key.value): one for key, one in zip(children[::2], children[1::2], strict=True)}
    if 2 * len(members) != len(children):
        raise ValueError("a key is given twice")
    return JsonNode(members, token.start(), inner.end())
