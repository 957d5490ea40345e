"""Estimates token counts without a tokenizer, and redacts prompts from error responses."""

import json
import re
from collections.abc import Sequence
from itertools import groupby

from inference.engine import Segment

# Small vocabularies spend a token on each digit and sign, and on about three letters in capitals.
PIECE = re.compile(r" ?[A-Z]?[a-z]{1,5}| ?[A-Z]{1,2}| +|.", re.DOTALL)
SHORTEST_ECHO = 8
SHORTEST_EXCERPT = 16
"""Characters of a line. A shorter match may well be the error's own words."""


def estimate_tokens(text: str) -> int:
    """Overestimates: a prompt that is too long fails, while a shorter one only shows less."""
    beyond_ascii = len(text.encode(errors="replace")) - len(text)
    return len(PIECE.findall(text)) + beyond_ascii // 2


def redact_prompt(error: str, prompt: Sequence[Segment]) -> str:
    """Redacts the prompt from an error, which may echo a precedent that is later erased."""
    lines = {line for turn in prompt for line in re.split(r"""[\x00-\x1f"'\\]""", turn.text)}
    lines = {line for line in lines if len(line.strip()) >= SHORTEST_ECHO}
    excerpts = {
        line[start : start + SHORTEST_EXCERPT]
        for line in lines | {json.dumps(line)[1:-1] for line in lines}
        for start in range(max(1, len(line) - SHORTEST_EXCERPT + 1))
    }
    echoed = bytearray(len(error))
    for size in set(map(len, excerpts)):
        for start in range(len(error) - size + 1):
            if error[start : start + size] in excerpts:
                echoed[start : start + size] = b"\1" * size
    runs = groupby(zip(echoed, error, strict=True), key=lambda pair: pair[0])
    return "".join("[prompt]" if is_echo else "".join(c for _, c in run) for is_echo, run in runs)
