"""A grammar as typed rules, and its text in llguidance's Lark syntax.

The Lark text is what the ledger stores and what replay uses, so nothing parses it back.
`inference.openai.gbnf` prints the same rules for llama.cpp.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Ref:
    """Another rule. In Lark, an upper-case name makes it a terminal."""

    name: str


@dataclass(frozen=True)
class Concat:
    parts: "tuple[Expression, ...]"


@dataclass(frozen=True)
class OneOf:
    options: "tuple[Expression, ...]"


@dataclass(frozen=True)
class Repeat:
    item: "Expression"
    counts: tuple[int, int] | None = None
    """The least and the most. None makes the item optional."""


@dataclass(frozen=True)
class FreeText:
    """Any JSON string that does not start with a space."""

    max_length: int


@dataclass(frozen=True)
class Substrings:
    """Any run of consecutive chunks."""

    chunks: tuple[str, ...]


@dataclass(frozen=True)
class Trimmed:
    """Any text that is more than punctuation, and has no stray punctuation at either end."""


@dataclass(frozen=True)
class Quote:
    """A JSON string that matches one of the `Substrings` rules and also the `Trimmed` rule."""

    sources: tuple[Ref, ...]
    trimmed: Ref
    max_length: int | None = None


Expression = str | Ref | Concat | OneOf | Repeat | FreeText | Substrings | Trimmed | Quote
"""A plain string is a literal."""

# Negations work on bytes. With `.`, whole characters for every line of a table would exceed
# llguidance's limits.
_TRIMMED = r'~/[ ,:;()\[\]]*/ & ~(/[ ,:;)\]]/ ~"") & ~(~"" /[ ,:;(\[]/)'


@dataclass(frozen=True)
class Grammar:
    rules: dict[str, Expression] = field(hash=False)
    """By name, beginning with `start`."""


def to_lark(grammar: Grammar) -> str:
    return "".join(f"{name}: {to_ebnf(body, _lark)}\n" for name, body in grammar.rules.items())


def to_ebnf(expression: Expression, dialect: Callable[[Expression], str]) -> str:
    """Prints the syntax that Lark and GBNF share, and leaves the rest to `dialect`."""

    def nested(part: Expression, *parenthesised: type) -> str:
        text = to_ebnf(part, dialect)
        return f"({text})" if isinstance(part, parenthesised) else text

    match expression:
        case str():
            return json.dumps(expression, ensure_ascii=False)
        case Concat(parts):
            return " ".join(nested(part, OneOf) for part in parts)
        case OneOf(options) if options:
            return " | ".join(map(nested, options))
        case Repeat(item, counts):
            suffix = "{{{},{}}}".format(*counts) if counts else "?"
            return nested(item, Concat, OneOf, Repeat) + suffix
    return dialect(expression)


def _lark(expression: Expression) -> str:
    match expression:
        case Ref(name):
            return name
        case FreeText(length):
            return rf'/"[^"\\\x00-\x20]([^"\\\x00-\x1f]|\\["\\]){{0,{length - 1}}}"/'
        case Substrings(chunks):
            return "%regex " + json.dumps({"substring_chunks": chunks}, ensure_ascii=False)
        case Trimmed():
            return _TRIMMED
        case Quote(sources, trimmed, length):
            limit = f" & /.{{1,{length}}}/" if length else ""
            return rf'"\"" (({to_ebnf(OneOf(sources), _lark)}) & {trimmed.name}{limit}) "\""'
    raise ValueError("a choice needs at least one option")
