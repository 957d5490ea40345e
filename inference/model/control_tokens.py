"""Escapes text that a server's tokenizer would read as a control token."""

import re

from inference.model.vocabulary import REPLACEMENT, SURROGATES

ZERO_WIDTH_SPACE = "\u200b"
# The start of <|im_end|>, </s>, <start_of_turn>, [INST] and their like, but not of <a@b.example>.
CONTROL = re.compile(r"<(?=[^<>\s@\u200b]{1,80}>)|\[(?=/?[A-Za-z_]{0,30}[A-Z]{3}\])")


def escape_control_tokens(text: str) -> str:
    """Breaks up anything like a control token: a server tokenises template and text together."""
    return CONTROL.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", SURROGATES.sub(REPLACEMENT, text))


def without_forced_tokens(grammar: str) -> str:
    """Turns off llguidance's token forcing if the grammar holds text like a control token.

    In vLLM and SGLang it would force the control token in the middle of a quote, then refuse it.
    """
    if CONTROL.search(grammar.replace('", "', "")):  # A quote may run across chunks.
        return f'%llguidance {{"no_forcing": true}}\n{grammar}'
    return grammar
