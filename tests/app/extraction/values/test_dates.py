import pytest

from tests.app.extraction.helpers import find_values


def days(text, locale=None):
    return [" or ".join(values) for _, *values in find_values("date", text, locale)]


@pytest.mark.parametrize(
    ("text", "locale"),
    [
        ("03/01/24-03/31/24", "en_US"),
        ("3/1-3/31/24", "en_US"),
        ("01.03.24-31.03.24", None),
        ("01.03.-31.03.2024", None),
        ("vom 1. bis 31.03.2024", None),
        ("1. März – 31. März 2024", "de_DE"),
        ("2024-03-01-2024-03-31", None),
        ("01-03-2024-31-03-2024", None),
        ("01Mar24-31Mar24", None),
        ("1–31 March 2024", None),
        ("1st to 31st March 2024", None),
        ("du 1er au 31 mars 2024", None),
        ("1 March - 31 March 2024", None),
        ("March 1-31, 2024", None),
        ("Mar 1 – Mar 31, 2024", None),
    ],
)
def test_both_ends_of_a_range_are_whole_dates(text, locale):
    assert days(f"Period {text}\n", locale) == ["2024-03-01", "2024-03-31"]


def test_a_range_may_start_in_the_year_before():
    assert days("15 Dec - 14 Jan 2024") == days("15/12-14/01/24") == ["2023-12-15", "2024-01-14"]


@pytest.mark.parametrize(
    "text", ["Paid 12.05 - 31.05.2024", "Page 2 - 31.05.2024", "Order A-12 to 31 May 2024"]
)
def test_other_figures_before_a_date_start_no_range(text):
    assert days(text) == ["2024-05-31"]


@pytest.mark.parametrize(
    "text", ["Feb21/20", "FEB21'20", "Feb21’20 10:42", "Feb21'2020", "21Feb’20"]
)
def test_a_month_may_be_joined_to_its_day(text):
    assert days(f"Date: {text}") == ["2020-02-21"]


@pytest.mark.parametrize(
    ("text", "locale"),
    [
        ("14 มีนาคม 2567", None),
        ("วันที่ ๑๔ เดือนมีนาคม พ.ศ. ๒๕๖๗", None),
        ("14 มี.ค. 67", None),
        ("14มี.ค.2567", None),
        ("14 มีนาคม ค.ศ. 2024", None),
        ("วันที่ 14/03/2567", None),
        ("วันที่ 14/03/2024", None),
        ("14/03/67", "th_TH"),
        ("14 March 2567", "th_TH"),
        ("14 March B.E. 2567", None),
        ("中華民國113年3月14日", None),
    ],
)
def test_the_years_of_thailand_and_taiwan_become_common_years(text, locale):
    assert days(text, locale) == ["2024-03-14"]


def test_outside_thailand_such_a_year_is_a_misprint():
    assert days("14/03/2567") == []
    assert days("14/03/67") == ["2067-03-14"]


def test_an_ordinals_ending_may_be_split():
    assert days("made this 21s t day of February 2011") == ["2011-02-21"]
