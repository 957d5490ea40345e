"""Whatever answer an extractor's grammar allows must parse."""

import json
from random import Random
from typing import get_args

from hypothesis import example, given, settings
from hypothesis import strategies as st

from app.extraction.choose.grammar import build_grammar
from app.extraction.spec.extractor import ScalarType
from app.extraction.values.typed_text import TypedText
from inference.grammar import Concat, FreeText, OneOf, Quote, Ref, Repeat, Substrings
from tests.app.extraction.helpers import conclude, extractor

LINES = (
    *("Subtotal 16.25", "VAT 20% 3.25", "Total\t19.50", "Compost 2 6.50 13.00", "Twine", "", "- -"),
    *('12" pipe, C:\\new 4.00', "14 March 2023 14:30", "Café Moth Ltd (York)", "合计1200元 €5"),
    *("IBAN GB33 BUKB 2020 1555 5555 55", "DE136695976 ann@mill.example", "Net 30 days", "\x07 9"),
)
_EXCLUDE = st.fixed_dictionaries({"exclude": st.just(["subtotal", "vat", "total", "net"])})
_TEXT_KEYS = {
    "extent": st.sampled_from(["phrase", "lines"]),
    "looks_like": st.sampled_from(["address", "business", "name"]),
    "quote": st.booleans(),
}


@st.composite
def scalars(draw):
    kind = draw(st.just("text") | st.sampled_from(get_args(ScalarType)))
    spec = {"type": kind, "required": draw(st.booleans())} | draw(st.just({}) | _EXCLUDE)
    if kind == "text":
        spec |= draw(st.fixed_dictionaries({}, optional=_TEXT_KEYS))
    return spec | ({"choices": ['a "b"', "c\\"]} if kind == "choice" else {})


def members(values):
    return st.dictionaries(st.sampled_from(["a", "b c", "é"]), values, min_size=1)


def objects(values):
    return members(values).map(lambda fields: {"type": "object", "fields": fields})


LISTS = st.builds(
    lambda items, limit: {"type": "list"} | items | limit,
    scalars().map(lambda item: {"of": item})
    | members(scalars() | objects(scalars())).map(lambda columns: {"fields": columns}),
    st.sampled_from([{}, {}, {"max_items": 2}]),
)
EXCLUDING = {"a": {"type": "text", "exclude": ["subtotal"]}, "b": {"type": "money"}}


def sample(expression, rules, random):
    """A random text of the grammar. `Trimmed` is ignored, which only allows more."""
    match expression:
        case str():
            return expression
        case Ref(name):
            return sample(rules[name], rules, random)
        case Concat(parts):
            return "".join(sample(part, rules, random) for part in parts)
        case OneOf(options):
            return sample(random.choice(options), rules, random)
        case Repeat(item, counts):
            least, most = counts or (0, 1)
            times = random.randint(least, min(most, least + 2))
            return "".join(sample(item, rules, random) for _ in range(times))
        case Quote(sources):
            return f'"{sample(random.choice(sources), rules, random)}"'
        case Substrings(chunks):
            start = random.randrange(len(chunks))
            return "".join(chunks[start : random.randint(start + 1, len(chunks))])
        case FreeText():
            return r'"own \"words\""'
    raise AssertionError(expression)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(members(LISTS | scalars() | objects(LISTS)), st.lists(st.sampled_from(LINES), max_size=6))
@example({"a": {"type": "list", "fields": EXCLUDING}}, ["Subtotal 16.25"])
def test_every_answer_that_a_grammar_allows_parses(fields, lines):
    spec = extractor(**{name: json.dumps(field) for name, field in fields.items()})
    document = TypedText("\n".join(["Order", *lines]), None)
    rules = build_grammar(document, spec.fields, [document.whole]).rules
    for seed in range(4):
        written = sample(rules["start"], rules, Random(seed))
        assert conclude(spec, document.text, written).fields.keys() == set(spec.field_names)
