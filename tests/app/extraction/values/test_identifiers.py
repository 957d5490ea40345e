import pytest

from tests.app.extraction.helpers import find_values

IBAN = "GB33BUKB20201555555555"


@pytest.mark.parametrize("kind", ["iban", "identifier"])
@pytest.mark.parametrize(
    "printed",
    [
        IBAN,
        "GB33 BUKB 2020 1555 5555 55",
        "GB33\u00a0BUKB\u00a0202015\u00a055555555",
        "GB33 BUKB 2020\n1555 5555 55",
    ],
)
def test_an_iban_is_one_value_however_it_is_grouped(kind, printed):
    assert find_values(kind, f"IBAN: {printed} BIC BUKBGBXX") == [(printed, IBAN)]


@pytest.mark.parametrize(
    "printed", ["GB34 BUKB 2020 1555 5555 55", "GB33 BUKB 2020 1555 5555 5", IBAN + "5"]
)
def test_an_iban_with_a_wrong_or_missing_digit_is_quoted_and_has_no_value(printed):
    assert find_values("iban", f"Pay to {printed}.") == [(printed,)]


@pytest.mark.parametrize(
    "text", ["VAT DE136695976", "at 12 the order was sent to us again", "XX33 1234 5678 9012 3456"]
)
def test_other_codes_and_prose_are_no_iban(text):
    assert find_values("iban", text) == []


@pytest.mark.parametrize(
    ("text", "locale", "found"),
    [
        ("USt-IdNr. DE136695976, Kassel", None, [("DE136695976", "DE136695976")]),
        ("VAT NO GB 980 7806 84 TEL 0113", None, [("GB 980 7806 84", "GB980780684")]),
        ("BTW NL004495445B01 2024", None, [("NL004495445B01", "NL004495445B01")]),
        ("TVA BE 0403.019.261", None, [("BE 0403.019.261", "BE0403019261")]),
        ("UID ATU13585627", None, [("ATU13585627", "ATU13585627")]),
        ("VAT No 980 7806 84", "en_GB", [("980 7806 84", "GB980780684")]),
        ("VAT No 980 7806 84", None, []),
        ("USt-IdNr. DE136695977", None, [("DE136695977",)]),
        ("USt-IdNr. DE13669597", None, [("DE13669597",)]),
        ("IBAN DE89 3704 0044 0532 0130 00", "de_DE", []),
        ("DELIVERY 20240301 INVOICE 12345678", None, []),
    ],
)
def test_a_vat_number_has_a_value_only_if_its_check_digits_hold(text, locale, found):
    assert find_values("vat_number", text, locale) == found


def test_an_identifier_in_groups_is_offered_whole_and_in_parts():
    values = [value for _, value in find_values("identifier", "Customer 4417 1234 5678, 2 items")]
    assert values == ["4417", "441712345678", "1234", "5678", "2"]


@pytest.mark.parametrize("text", ["Bolts 1200 3400 12.50", "2024-03-14 1030", "Flat 12 10115"])
def test_amounts_dates_and_short_numbers_are_not_joined_to_an_identifier(text):
    assert all(
        "12.50" not in quote and "14 " not in quote and "12 1" not in quote
        for quote, _ in find_values("identifier", text)
    )


def test_an_email_address_ends_before_punctuation():
    text = "Write to <Ann.O'Neil+ap@Moth-Ltd.example>, or 请联系li@mill.example。 Not 3@4.50."
    assert [value for _, value in find_values("email", text)] == [
        "Ann.O'Neil+ap@moth-ltd.example",
        "li@mill.example",
    ]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("VAT 20% 30.00", ["20"]),
        ("MwSt. 7,5 % 3,97", ["7.5"]),
        ("a rate of 4 per cent on 900.00", ["4"]),
        ("Discount (%): 12", ["12"]),
        ("Total 20.00", []),
    ],
)
def test_a_percentage_is_a_number_that_is_marked_as_one(text, values):
    assert [found[1] for found in find_values("percentage", text)] == values


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        ("14 March 2023 at 2:30 pm", "2023-03-14T14:30"),
        ("2023-03-14T14:30:05+01:00", "2023-03-14T14:30:05+01:00"),
        ("2023-03-14T14:30:05Z", "2023-03-14T14:30:05Z"),
        ("18:05, 14 March 2023", "2023-03-14T18:05"),
        ("14 March 2023", "2023-03-14"),
    ],
)
def test_a_datetime_joins_a_date_to_the_time_beside_it(printed, value):
    assert find_values("datetime", f"Sent {printed}\n16:00 closed") == [(printed, value)]
