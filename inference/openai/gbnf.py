"""Prints a grammar in llama.cpp's GBNF.

GBNF has no substrings or intersections, so a quote becomes a chain of rules, one for each chunk.
The chain keeps the restrictions on a quote's punctuation, and drops only the limit on its length.
"""

from collections.abc import Sequence

from inference import grammar as g

NOTHING = r"[^\x00-\U0010FFFF]"
MAX_REPETITIONS = 2000
"""llama.cpp cannot parse a grammar with more."""
# What `Trimmed` forbids: text made only of these, and text that starts or ends with these.
PUNCTUATION, NEVER_FIRST, NEVER_LAST = " ,:;()[]", " ,:;)]", " ,:;(["


def to_gbnf(grammar: g.Grammar) -> str:
    """Raises ValueError for a grammar that GBNF cannot express."""
    rules: dict[str, g.Expression] = {"root": g.Ref("start")}
    for name, body in grammar.rules.items():
        if isinstance(body, g.Quote):
            rules |= _quote_rules(name, body, grammar)
        elif not isinstance(body, g.Substrings | g.Trimmed):
            rules[name] = body

    def gbnf(expression: g.Expression) -> str:
        match expression:
            case g.Ref(name) if name in rules:
                return name
            case g.OneOf(()):
                return NOTHING
            case g.FreeText(length) if (more := length - 1) <= MAX_REPETITIONS:
                return rf'"\"" [^"\\\x00-\x20] ([^"\\\x00-\x1f] | "\\" ["\\]){{0,{more}}} "\""'
        raise ValueError(f"cannot translate this {type(expression).__name__} into GBNF")

    return "".join(f"{name} ::= {g.to_ebnf(body, gbnf)}\n" for name, body in rules.items())


def _quote_rules(name: str, quote: g.Quote, grammar: g.Grammar) -> dict[str, g.Expression]:
    starts, rules = list[g.Expression](), dict[str, g.Expression]()
    for source in quote.sources:
        substrings = grammar.rules.get(source.name)
        if not isinstance(substrings, g.Substrings):
            raise ValueError(f"cannot translate a quote of {source.name}, which has no chunks")
        firsts, chain = _chain(f"{name}-{source.name}", substrings.chunks)
        starts += firsts
        rules |= chain
    any_start = g.OneOf(tuple(starts))
    return rules | {name: g.Concat(('"', any_start, '"')) if starts else any_start}


def _chain(name: str, chunks: Sequence[str]) -> tuple[list[g.Concat], dict[str, g.Concat]]:
    """The ways to start a trimmed run of chunks, and rules `name-i` that continue from chunk i."""
    ends = [i for i, chunk in enumerate(chunks) if chunk[-1] not in NEVER_LAST]
    chunks = chunks[: max(ends, default=-1) + 1]
    starts, rules = [], {}
    for i, chunk in enumerate(chunks):
        following = g.Ref(f"{name}-{i + 1}")
        rest = () if i == ends[-1] else (g.Repeat(following) if i in ends else following,)
        rules[f"{name}-{i}"] = g.Concat((chunk, *rest))
        word = next((j for j in range(i, len(chunks)) if chunks[j].strip(PUNCTUATION)), None)
        if chunk[0] not in NEVER_FIRST and word is not None:
            starts.append(g.Concat((*chunks[i:word], g.Ref(f"{name}-{word}"))))
    return starts, rules
