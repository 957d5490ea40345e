import json

import pytest
from llguidance import LLMatcher, LLTokenizer, grammar_from

from inference.model.control_tokens import (
    ZERO_WIDTH_SPACE,
    escape_control_tokens,
    without_forced_tokens,
)
from tests.inference.tiny import tiny_tokenizer


@pytest.mark.parametrize("token", ["<|im_end|>", "</s>", "[/INST]", "<｜end▁of▁sentence｜>"])
def test_whatever_looks_like_a_control_token_is_broken_up(token):
    assert token not in escape_control_tokens(f"a<{token}{token}b")
    assert escape_control_tokens(token).replace(ZERO_WIDTH_SPACE, "") == token
    assert escape_control_tokens(plain := "<ann@b.example> [1] 2 < 3 > 1") == plain


@pytest.mark.parametrize(
    "grammar",
    [
        'start: "<|im_end|>"',
        'start: Q\nQ: RUN & /.{10}/\nRUN: %regex {"substring_chunks": ["<", "|im_end|", ">"]}',
    ],
)
def test_a_grammar_never_forces_a_control_token(grammar):
    def forced(grammar):
        tokenizer = LLTokenizer(json.dumps(tiny_tokenizer()), eos_token=2)  # As vLLM makes it.
        matcher = LLMatcher(tokenizer, grammar_from("grammar", grammar))
        assert not matcher.is_error()
        return matcher.compute_ff_tokens()

    assert (2 in forced(grammar), 2 in forced(without_forced_tokens(grammar))) == (True, False)
    assert without_forced_tokens('start: "a"') == 'start: "a"'
