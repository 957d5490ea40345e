import json
import re

import pytest

from app.extraction.builtin import built_in
from app.extraction.choose.grammar import build_grammar
from app.extraction.values.typed_text import TypedText
from inference.grammar import FreeText, Grammar, Quote, Ref, Substrings, Trimmed, to_lark
from inference.openai.gbnf import NOTHING, to_gbnf

LETTERHEAD = "MOSS & FERN TRADING SDN BHD\nNO. 7, JALAN KENARI 3,\n47100 PUCHONG, SELANGOR\n"
# The head of a receipt is offered as its company, unless it holds no word.
NO_LETTERHEAD = "1\n2\n3\n4\n5\n6\n7\n8\n" + 'zest: "pear" (plum), fig\nkiwi\\lime\n'
SALE = "DATE: 02/03/2021\nTOTAL 12.50\n"


def grammar_for(text):
    receipt, document = built_in("receipt"), TypedText(text, "en_MY")
    return build_grammar(document, receipt.fields, [document.whole])


def accepts(gbnf, **fields):
    """No rule is recursive, so a grammar can be written out as one regular expression."""
    rules = dict(line.split(" ::= ") for line in gbnf.splitlines())

    def expand(word):
        if word.startswith('"'):
            return f"(?:{re.escape(json.loads(word))})"
        if word not in rules:
            return {"(": "(?:", ")": ")", "|": "|", "?": "?", NOTHING: NOTHING}[word]
        words = re.findall(r'"(?:[^"\\]|\\.)*"|\[.*\]|[\w-]+|\S', rules[word])
        return f"(?:{''.join(map(expand, words))})"

    answer = dict.fromkeys(["company", "address", "date", "total"]) | fields
    return bool(re.fullmatch(expand("root"), json.dumps(answer)))


def test_a_recognised_company_and_address_carry_over():
    grammar = grammar_for(LETTERHEAD + SALE)
    assert "%regex" not in to_lark(grammar)
    assert accepts(
        to_gbnf(grammar),
        company="MOSS & FERN TRADING SDN BHD",
        address="NO. 7, JALAN KENARI 3, 47100 PUCHONG, SELANGOR",
        date="02/03/2021",
        total="TOTAL 12.50",
    )
    assert not accepts(to_gbnf(grammar), total="TOTAL 12.51")


@pytest.mark.parametrize(
    ("field", "quote", "allowed"),
    [
        ("company", "zest", True),
        ("company", '"pear" (plum), fig', True),
        ("company", "kiwi\\lime", True),
        ("address", 'zest: "pear" (plum), fig kiwi\\lime', True),
        ("company", "zest fig", False),
        ("company", "zest: ", False),
        ("company", ", fig", False),
        ("company", "", False),
        ("address", "zest", False),
    ],
)
def test_without_them_any_trimmed_run_of_chunks_is_a_quote(field, quote, allowed):
    grammar = grammar_for(NO_LETTERHEAD + SALE)
    assert "%regex" in to_lark(grammar)
    assert accepts(to_gbnf(grammar), **{field: quote}) == allowed


def test_punctuation_alone_is_no_quote():
    gbnf = to_gbnf(grammar_for("()\n"))
    assert accepts(gbnf)
    assert not accepts(gbnf, company="()")
    assert not accepts(gbnf, address="()")


@pytest.mark.parametrize(
    "rules",
    [
        {"start": Ref("T0")},
        {"start": FreeText(4000)},
        {"start": Ref("T0"), "T0": Trimmed()},
        {"start": Ref("T0"), "T0": Substrings(("a",))},
        {"start": Quote((Ref("T0"),), Ref("T0")), "T0": "a"},
    ],
    ids=["undefined", "long text", "bare restriction", "bare substrings", "quote without chunks"],
)
def test_what_cannot_be_translated_is_refused(rules):
    with pytest.raises(ValueError, match="cannot translate"):
        to_gbnf(Grammar(rules))
