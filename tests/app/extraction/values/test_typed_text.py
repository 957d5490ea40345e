import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.extraction.values.locales import check_locale
from app.extraction.values.typed_text import TypedText
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import find_values


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("3 038,14", "3038.14"),
        ("3\u00a0038,14", "3038.14"),
        ("3\u202f038,14", "3038.14"),
        ("180,00", "180.00"),
        ("1'234.50", "1234.50"),
        ("1’234.50", "1234.50"),
        ("1,234.50", "1234.50"),
        ("1.234,50", "1234.50"),
        ("1.234.567", "1234567"),
        ("12,34,567.00", "1234567.00"),
        ("0.125", "0.125"),
        (".50", "0.50"),
        ("−70.00", "-70.00"),
        ("-70.00", "-70.00"),
        ("(70.00)", "-70.00"),
        ("70.00-", "-70.00"),
        ("-$70.00", "-70.00"),
        ("($70.00)", "-70.00"),
        ("(70,00 €)", "-70.00"),
        ("-0.00", "0.00"),
        ("107505301260286111", "107505301260286111"),
        ("000123", "000123"),
        ("１，２３４．５０", "1234.50"),
        ("١٢٣٫٥٠", "123.50"),
        ("2.5 million", "2500000"),
        ("3万", "30000"),
    ],
)
def test_an_amount_is_quoted_with_its_sign_and_read_exactly(printed, value):
    assert find_values("money", f"Total {printed}\nThank you") == [(printed, value)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Total - 70.00", [("70.00", "70.00")]),
        ("Total-----70.00", [("70.00", "70.00")]),
        ("Total.....70.00", [("70.00", "70.00")]),
        ("10.00-20.00", [("10.00", "10.00"), ("20.00", "20.00")]),
        ("five hundred dollars ($500)", [("500", "500")]),
        ("RM -5.00", [("-5.00", "-5.00")]),
        ("RM5.00", [("5.00", "5.00")]),
        ("CHF 180.-", [("180", "180")]),
        ("$1,234", [("1,234", "1234")]),
        ("$2.5M", [("2.5M", "2500000")]),
        ("3\t038,14", [("3", "3"), ("038,14", "038.14")]),
        ("Bolt,5.00,10.00", [("5.00", "5.00"), ("10.00", "10.00")]),
        ("05.06.2018 12:30 03/04/21 6.00%", []),
    ],
)
def test_what_stands_beside_an_amount_is_not_misread(text, expected):
    assert find_values("money", text) == expected


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Setup fee (USD 500)", {"500", "-500"}),
        ("the fee ($500) is due on signing", {"500", "-500"}),
        ("the deposit\n(£500), which is kept", {"500", "-500"}),
        ("pays the “Fee” (500 €).", {"500", "-500"}),
        ("pays a yearly fee ($500)\non signing", {"500", "-500"}),
        ("Deposit ($500): due now", {"500", "-500"}),
        ("Rabatt (500.00) ÜBERTRAG", {"-500.00"}),
        ("Balance due ($500)\nthank you", {"-500"}),
        ("Discount (500.00) SR", {"-500.00"}),
        ("Refund\t(USD 500)", {"-500"}),
        ("Refund,(500.00),paid", {"-500.00"}),
    ],
)
def test_brackets_that_may_be_an_aside_leave_the_sign_open(text, values):
    [(_, *read)] = find_values("money", text)
    assert set(read) == values


def test_a_number_in_brackets_after_its_word_is_positive():
    assert find_values("integer", "thirty (30) copies") == [("30", "30")]


@pytest.mark.parametrize(
    ("text", "locale", "values"),
    [
        ("1.234", None, {"1.234", "1234"}),
        ("1,234", None, {"1.234", "1234"}),
        ("1.234 and 5,50", None, {"1234"}),
        ("1.234 and 5.50", None, {"1.234"}),
        ("1.234 in section 2.1", None, {"1.234", "1234"}),
        ("1.234", "de_DE", {"1234"}),
        ("1.234", "en_US", {"1.234"}),
        ("1.234 and 5.50", "de_DE", {"1.234", "1234"}),
        ("29.99", "de_DE", {"29.99"}),
        ("2 100.00", None, {"2100.00", "100.00"}),
        ("2 100.00 and 1,500.00", None, {"2"}),
    ],
)
def test_a_doubtful_mark_is_settled_by_the_document_or_the_locale(text, locale, values):
    assert set(find_values("number", text, locale)[0][1:]) == values


@given(
    st.decimals(-(10**12), 10**12, places=2).filter(bool),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'.", "\u00a0."]),
)
def test_any_amount_survives_any_convention(amount, marks):
    printed = f"{amount:,}".translate(str.maketrans(",.", marks))
    assert find_values("money", f"Total: {printed}") == [(printed, str(amount))]


@pytest.mark.parametrize(
    "printed",
    [
        "2021-03-24",
        "2021/3/24",
        "24/03/2021",
        "03/24/2021",
        "24.03.21",
        "24-3-21",
        "24. 3. 2021",
        "24 Mar 2021",
        "24-MAR-21",
        "24MAR2021",
        "March 24, 2021",
        "Mar. 24th, 2021",
        "March\n24, 2021",
        "24th day of March, 2021",
        "twenty-fourth day of March, 2021",
        "24. März 2021",
        unicodedata.normalize("NFD", "24. März 2021"),
        "24 mars 2021",
        "24 de marzo de 2021",
        "24 марта 2021",
        "24 tháng 3 năm 2021",
        "2021年3月24日",
        "20210324",
    ],
)
def test_every_spelling_of_a_date_gives_the_same_day(printed):
    assert find_values("date", f"Sold: {printed} 10:42\nTotal 5.00") == [(printed, "2021-03-24")]


@pytest.mark.parametrize(
    ("text", "locale", "values"),
    [
        ("03/04/2021", None, {"2021-04-03", "2021-03-04"}),
        ("03/04/2021", "en_GB", {"2021-04-03"}),
        ("03/04/2021", "en_US", {"2021-03-04"}),
        ("03/04/2021, due 25/04/2021", None, {"2021-04-03"}),
        ("03/04/2021, due 25/04/2021", "en_US", {"2021-04-03", "2021-03-04"}),
        ("04/04/2021", None, {"2021-04-04"}),
        ("21/03/04", "ja_JP", {"2021-03-04"}),
        ("Date Aug 21\nTotal 5.00", None, set()),
        ("Date Aug 21 15.00", None, set()),
    ],
)
def test_a_date_is_settled_by_the_document_or_the_locale_or_not_at_all(text, locale, values):
    assert set(find_values("date", text, locale)[0][1:]) == values


def test_impossible_dates_are_not_offered():
    assert find_values("date", "31/02/2021 192.168.1.10 1.2.3") == []


@pytest.mark.parametrize(
    "expected",
    [
        ("two (2) years", "P2Y"),
        ("Eighteen months", "P18M"),
        ("twenty-four (24)-month", "P24M"),
        ("one hundred and eighty days", "P180D"),
        ("1 year and 6 months", "P1Y6M"),
        ("2 days, 4 hours", "P2DT4H"),
        ("second anniversary", "P2Y"),
        ("Net 30", "P30D"),
        ("30 Tagen", "P30D"),
        ("two (3) years", "P2Y", "P3Y"),
        ("ten (10) business days",),
    ],
)
def test_durations(expected):
    assert find_values("duration", f"within {expected[0]} of today") == [expected]


@pytest.mark.parametrize(
    ("text", "locale", "codes"),
    [
        ("$10", "en_CA", ("CAD",)),
        ("$10, all prices in AUD", "en_US", ("AUD",)),
        ("RM10.00", None, ("MYR",)),
        ("¥10", None, ("JPY", "CNY")),
    ],
)
def test_a_currency_sign_means_what_the_document_or_the_locale_says(text, locale, codes):
    assert find_values("currency", text, locale)[0][1:] == codes


def test_capitals_on_a_receipt_are_no_currency():
    assert TypedText("PLEASE TRY ALL OUR CUPS 5.00", None).currency(None) == ()
    assert TypedText("MOTH CAFE SDN BHD\nTOTAL 5.00", None).currency(None) == ()
    assert TypedText("MOTH CAFE\nTea BHD 1.250\nTOTAL 5.000", None).currency(None) == ("BHD",)


def test_an_identifier_is_an_unbroken_run_with_a_digit():
    assert find_values("identifier", "Invoice #INV/2023-07.") == [("INV/2023-07", "INV/2023-07")]


def test_a_locale_is_made_canonical():
    assert [check_locale(name) for name in ("en-my", "de", "fr_FR.UTF-8")] == [
        "en_MY",
        "de",
        "fr_FR",
    ]


@pytest.mark.parametrize("name", ["", "english", "xx_YY", "../en", "root"])
def test_an_unknown_locale_is_refused(name):
    with pytest.raises(RefusalError) as refusal:
        check_locale(name)
    assert refusal.value.code == "unknown_locale"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("¥11,000-", [("11,000", "11000")]),
        ("1,280円", [("1,280", "1280")]),
        ("￥１，２００", [("１，２００", "1200")]),
        ("税込(¥1,180)", [("(¥1,180)", "1180", "-1180")]),
        ("値引 ▲100", [("▲100", "-100")]),
        ("1万2000円", [("1万2000", "12000")]),
        ("1億2000万円", [("1億2000万", "120000000")]),
        ("12€50", [("12€50", "12.50")]),
        ("12,00 €-", [("12,00 €-", "-12.00")]),
        ("\u201170.00", [("\u201170.00", "-70.00")]),
        ("£120.00 CR", [("120.00 CR", "120.00", "-120.00")]),
        ("Refund: - $5.00", [("- $5.00", "5.00", "-5.00")]),
        ("$5.00-$10.00", [("5.00", "5.00"), ("10.00", "10.00")]),
        ("$1.2B", [("1.2B", "1200000000")]),
        ("2.3450E+02", [("2.3450E+02", "234.50")]),
        ("-1,234E+00", [("-1,234E+00", "-1.234")]),
        ("75¢", [("75¢", "0.75")]),
        ("3 mİllion", [("3", "3")]),
    ],
)
def test_an_amount_is_read_as_its_country_prints_it(text, expected):
    assert find_values("money", text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("令和6年3月14日", ["2024-03-14"]),
        ("令和元年5月1日", ["2019-05-01"]),
        ("R6.3.14", ["2024-03-14"]),
        ("H31/04/30", ["2019-04-30"]),
        ("01.03.2024-31.03.2024", ["2024-03-01", "2024-03-31"]),
        ("2024-03-01/2024-03-31", ["2024-03-01", "2024-03-31"]),
    ],
)
def test_years_of_a_reign_and_both_ends_of_a_range_are_read(text, expected):
    assert [value for _, value in find_values("date", text)] == expected


@pytest.mark.parametrize("text", ["1 1/2 years", "2-3 years", "one thousand two hundred days"])
def test_the_tail_of_a_count_is_no_duration(text):
    assert find_values("duration", f"For {text}.") == [(text,)]


def test_an_identifier_does_not_take_in_its_label():
    assert find_values("identifier", "No.1042 Nr.A-77 NO-5") == [
        ("1042", "1042"),
        ("A-77", "A-77"),
        ("NO-5", "NO-5"),
    ]


@pytest.mark.parametrize(
    ("text", "locale", "values"),
    [
        ("Total 30,000\nCash 50.000", "id_ID", ["30000", "50000"]),
        ("Total Rp 30,000", None, ["30000"]),
        ("Diesel 1,459 €", "id_ID", ["1.459"]),
        ("Diesel 1,459", "de_DE", ["1.459"]),
    ],
)
def test_a_currency_with_no_minor_unit_has_no_thousandths(text, locale, values):
    assert [value for _, value in find_values("money", text, locale)] == values
