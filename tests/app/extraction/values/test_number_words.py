import pytest

from app.extraction.values.typed_text import TypedText


def integers(text, **options):
    document = TypedText(text, None)
    found = document.candidates("integer", document.whole, **options)
    return [(one.span.of(text), *one.values) for one in found]


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("Sixty", 60),
        ("thirty-six", 36),
        ("SEVENTEEN", 17),
        ("a hundred", 100),
        ("twelve hundred", 1200),
        ("Two hundred and six", 206),
        ("one hundred twenty-three", 123),
        ("a thousand and one", 1001),
        ("two million three hundred thousand and forty", 2_300_040),
    ],
)
def test_an_integer_may_be_written_in_words(words, value):
    assert integers(f"Hall 4 seats {words} guests.") == [("4", "4"), (words, str(value))]


@pytest.mark.parametrize(
    "text",
    [
        "one third of them",
        "two and a half",
        "the twenty-first",
        "two point five",
        "three dozen",
        "half a million",
        "nineteen eighty",
        "two hundred and\nsix",
        "minus six",
        "someone often",
    ],
)
def test_no_part_of_a_longer_number_is_offered(text):
    assert integers(text) == []


def test_words_in_a_row_are_no_quantity():
    assert integers("Four cheese pizza 2", cells=True) == [("2", "2")]
