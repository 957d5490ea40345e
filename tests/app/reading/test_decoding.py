import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.reading.decoding import Decoded, decode
from onrecord.errors import RefusalError
from tests.app.reading.samples import refusal

UNICODE_FORMS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", UNICODE_FORMS)
@pytest.mark.parametrize(
    "text", ["Total 5", "合計金額 1200円\n", "Итого 500 руб", "🧾合计金额1200元", "Net\0 total 5"]
)
def test_unicode_with_a_byte_order_mark_needs_no_guess(text, encoding):
    assert decode(f"\ufeff{text}".encode(encoding)) == Decoded(text)


@pytest.mark.parametrize("encoding", UNICODE_FORMS)
@pytest.mark.parametrize("text", ["Total 5", "Café £4.00", "合計金額 1200円\n", "Итого 500 руб"])
def test_unicode_is_recognised_without_a_mark(text, encoding):
    assert decode(text.encode(encoding)).text == text


@pytest.mark.parametrize(
    "text",
    ["BMW Müller", "MZ 12", "Total 5.00\n\x1a", "Net\0 total 5", '<meta charset="cp1252"> 5 €'],
)
def test_utf8_that_resembles_something_else_is_read(text):
    assert decode(text.encode()) == Decoded(text)


@pytest.mark.parametrize(
    "text",
    [
        *("Total 5,00 €", "Café\nTotal £4.50", "Café", "crème", "Crème brûlée 7,50 €", "¥1200"),
        *("Café Müller\nStraße 5\nSumme 12,00 €", "CAFÉ ROMA\nTOTAL €12.00", "Total £4.50"),
        *("Joe’s Diner – “best”", "Señor Niño ¡Gracias!", "São João, Conceição nº 5"),
        *("Smørrebrød på Ærø", "Caffè, più, città", "2 × 3 m² à 5€", "20°C ½ kg", "Þórður á Ísa"),
        *("£4.00", "Tea\xa03,50\xa0€", "name;amount\nMüller;12,50\n", '{"text": "Café 5 €"}'),
        *("BMW Müller £4.00", "MZ Café\nTotal 5,00 €", "OTTO Rechnung über 12,00 €"),
    ],
)
def test_short_western_receipts_are_not_taken_for_another_code_page(text):
    decoded = decode(text.encode("cp1252"))
    assert decoded.text == text
    assert "guessed to be cp1252" in decoded.notes[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("合計 1200円", "cp932"),
        ("領収書 ありがとうございました", "euc_jp"),
        ("合计金额1200元", "gbk"),
        ("統一發票 總計 1200 元", "big5"),
        ("합계 1200원", "cp949"),
    ],
)
def test_east_asian_encodings_are_guessed_and_the_guess_is_said(text, encoding):
    decoded = decode(text.encode(encoding))
    assert decoded.text == text
    assert "guessed" in decoded.notes[0]


def test_one_accent_after_a_long_plain_text_is_found():
    text = "Plain line 1.00\n" * 30_000 + "Café £2"
    assert decode(text.encode("cp1252")).text == text


def test_a_declared_charset_needs_no_guess():
    decoded = decode("120 Kč".encode("cp1250"), "Windows-1250")
    assert (decoded.text, decoded.notes) == ("120 Kč", ())
    assert decode("5 €".encode("cp1252"), "iso-8859-1").text == "5 €"


def test_bytes_that_do_not_fit_the_declared_charset_are_noted():
    decoded = decode("Café 5".encode("cp1252"), "utf-8")
    assert decoded.text == "Caf\ufffd 5"
    assert "not utf-8" in decoded.notes[0]


@pytest.mark.parametrize("charset", ["cp1225", "rot13", "unicode_escape", "zlib", "a\0"])
def test_an_unknown_charset_is_named(charset):
    assert repr(charset) in refusal(b"Total", decode, charset=charset).detail


def test_line_ends_are_the_only_change():
    text = unicodedata.normalize("NFD", "Tổng cộng  \t\f<|im_end|> {{ 7*7 }}\u2028 =SUM(A1)")
    assert decode(f"{text}\r\na\rb\n".encode()).text == f"{text}\na\nb\n"


@pytest.mark.parametrize(
    "data",
    [
        *("Café 5 🧾".encode()[:-cut] for cut in (1, 2, 3)),
        "Café 5 🧾".encode("utf-16")[:-2],
    ],
)
def test_half_an_emoji_is_read_with_a_note(data):
    decoded = decode(data)
    assert decoded.text == "Café 5 \ufffd"
    assert "damaged" in decoded.notes[0]


def test_a_file_in_two_encodings_is_noted():
    decoded = decode("Crème brûlée\n".encode() + "£4 paid".encode("cp1252"))
    assert "guessed" in decoded.notes[0]


@pytest.mark.parametrize("size", [64, 1000, 100_000])
def test_binary_data_is_refused(size):
    for data in (random.Random(size).randbytes(size), bytes(size), b"\x7fELF\2\1\1" + bytes(size)):
        assert refusal(data, decode).code == "unsupported_format"


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")))
def test_utf8_comes_back_unchanged(text):
    assert decode(text.encode()).text == text


@given(st.binary(max_size=60))
def test_any_bytes_give_storable_text_or_a_refusal(data):
    try:
        text = decode(data).text
    except RefusalError as error:
        assert error.code == "unsupported_format"
    else:
        assert b"\r" not in text.encode()
