import pytest

from app.extraction.heads.calls import plan_call, prompt_text
from app.extraction.heads.candidates.words import find_runs, find_words, key_of
from app.extraction.heads.retrieval import MIN_TOKENS
from app.extraction.text.spans import TextSpan
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import extractor

FILLER = "Nothing of any note is said in this line at all.\n"


def test_a_long_text_is_read_at_its_opening_and_where_each_field_may_be(engine):
    spec = extractor(deposit="money")
    text = f"Lease\n{FILLER * 200}The deposit is 450.00 in all.\n{FILLER * 200}"

    call = plan_call(spec, text, None, engine)

    [proposal] = call.fields["deposit"].proposals
    assert (text[proposal.start : proposal.end], proposal.values) == ("450.00", ("450",))
    assert len(call.token_ends) - call.token_ends.count(0) <= MIN_TOKENS
    assert "".join(span.of(text) for span in sorted(call.passages + call.left_out)) == text
    assert call.passages[0].start == 0 < len(call.left_out)
    assert tuple(engine.tokenize(prompt_text(spec, text, call)).ids) == call.token_ids


def test_a_script_with_many_tokens_to_a_letter_is_read(engine):
    call = plan_call(extractor(name="text"), "ስምምነት" * 2000, None, engine)
    assert MIN_TOKENS / 2 < len(call.token_ends) - call.token_ends.count(0) <= MIN_TOKENS


def test_fields_that_fill_the_context_are_refused(engine):
    spec = extractor(**{f"f{n}": f"{{type: text, description: {'z' * 99}}}" for n in range(50)})
    with pytest.raises(RefusalError, match="no room"):
        plan_call(spec, FILLER, None, engine)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("O'Neil & Co., 4b", ["O", "Neil", "Co", "4b"]),
        ("cafe\u0301s noir", ["cafe\u0301s", "noir"]),
        ("東京ABC店", ["東", "京", "ABC", "店"]),
        ("किताब घर", ["किताब", "घर"]),
    ],
)
def test_words(text, words):
    assert [word.of(text) for word in find_words(text, TextSpan(0, len(text)))] == words


def test_a_run_stays_in_its_passage_and_is_known_by_its_letters():
    text = "Café A-B | left out | cafe\u0301 ab"
    runs = find_runs(text, [TextSpan(0, 8), TextSpan(22, len(text))], 9)
    spelt = {text[start:end]: key for start, end, _, key in zip(*runs, strict=True)}

    assert len(spelt) == 6 + 3
    assert spelt["Café A-B"] == spelt["cafe\u0301 ab"] == key_of("CAFÉ, AB.") != spelt["Café A"]
