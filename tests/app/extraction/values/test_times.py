import pytest

from app.extraction.conclude.corrections import correct
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import extractor, find_values, reading


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("14/03/2024 19:05", None, [("19:05", "19:05")]),
        ("2024-03-14T09:05:07+01:00", None, [("09:05:07", "09:05:07")]),
        ("at 3:30 p.m. or 12AM", None, [("3:30 p.m.", "15:30"), ("12AM", "00:00")]),
        ("03:30 PM", None, [("03:30 PM", "15:30")]),
        ("11:30-1:00 pm", None, [("11:30", "11:30"), ("1:00 pm", "13:00")]),
        ("3:30 to 5 pm", None, [("3:30", "15:30"), ("5 pm", "17:00")]),
        ("9.15 Uhr, 14h30", None, [("9.15", "09:15"), ("14h30", "14:30")]),
        ("午後3時30分", None, [("午後3時30分", "15:30")]),
        ("from noon", None, [("noon", "12:00")]),
        ("3:30", None, [("3:30", "03:30", "15:30")]),
        ("3:30", "de_DE", [("3:30", "03:30")]),
        ("10:42", None, [("10:42", "10:42")]),
        ("10:42", "en_US", [("10:42", "10:42", "22:42")]),
        ("Total 3.30, 2 amps, scale 1:100, 25:61, 5 Pmts", None, []),
    ],
)
def test_a_time_is_read_on_the_24_hour_clock(text, locale, expected):
    assert find_values("time", text, locale) == expected


def test_a_corrected_time_is_taken_as_given_unless_it_is_ambiguous():
    def corrected(value):
        spec, text = extractor(at="time"), reading("Starts 10:30 am")
        return correct(spec, text, locale="en_US", current={}, changes={"at": value})["at"]

    assert (corrected("10:30").value, corrected("10:30").quote) == ("10:30", "10:30 am")
    assert corrected("2 pm").value == "14:00"
    with pytest.raises(RefusalError, match="ambiguous"):
        corrected("3:30")
