"""The Lark text is stored with every call, so a change to it must be deliberate."""

from hashlib import sha256

import pytest

from app.extraction.choose.grammar import build_grammar
from app.extraction.values.typed_text import TypedText
from inference.grammar import to_lark
from tests.app.extraction.helpers import ROWS, extractor

TEXT = TypedText('Café "Moth", Ltd\n24/03/2021\nTea 2.00\nBun 1.50 0.50\nTotal 3.50', "en_GB")


@pytest.mark.parametrize(
    ("field", "digest"),
    [
        ("text", "164f28f5c932"),
        ("money", "c0f898c0cc3b"),
        ("boolean", "f285eaeb4108"),
        ("{type: text, quote: false}", "649dade71199"),
        ("{type: list, of: money}", "1f3fcf52e63f"),
        ("{type: list, of: date, max_items: 1}", "bc117c9e84f3"),
        ("{type: list, of: text, max_items: 2}", "79a332215af2"),
        (ROWS, "4df78bed412c"),
    ],
)
def test_the_lark_text_is_that_of_the_first_release(field, digest):
    lark = to_lark(build_grammar(TEXT, extractor(value=field).fields, [TEXT.whole]))
    assert sha256(lark.encode()).hexdigest()[:12] == digest, lark
