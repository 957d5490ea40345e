import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.reading.decoding import decode
from onrecord.errors import RefusalError
from tests.app.reading.samples import refusal

UNICODE_FORMS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", UNICODE_FORMS)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    "text", ["Total 5", "合計金額 1200円\n", "Итого 500 руб", "🧾合计金额1200元", "Net\0 total 5"]
)
def test_unicode_is_recognised_with_or_without_a_mark(text, mark, encoding):
    decoded = decode((mark + text).encode(encoding))
    assert (decoded.text, decoded.encoding, decoded.notes) == (text, encoding, ())


@pytest.mark.parametrize(
    "text",
    [
        *("Total 5,00 €", "Café\nTotal £4.50", "Café", "crème", "Crème brûlée 7,50 €", "¥1200"),
        *("Café Müller\nStraße 5\nSumme 12,00 €", "CAFÉ ROMA\nTOTAL €12.00", "Total £4.50"),
        *("Joe’s Diner – “best”", "Señor Niño ¡Gracias!", "São João, Conceição nº 5"),
        *("Smørrebrød på Ærø", "Caffè, più, città", "2 × 3 m² à 5€", "20°C ½ kg", "Þórður á Ísa"),
    ],
)
def test_short_western_receipts_are_not_taken_for_another_code_page(text):
    decoded = decode(text.encode("cp1252"))
    assert decoded.text == text
    assert "guessed to be cp1252" in decoded.notes[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Итого 500 руб", "cp1251"),
        ("Итого 500 руб, спасибо за покупку", "koi8-r"),
        ("Итого 500 руб, спасибо за покупку", "cp866"),
        ("合計 1200円", "cp932"),
        ("領収書 ありがとうございました", "euc_jp"),
        ("合计金额1200元", "gbk"),
        ("統一發票 總計 1200 元", "big5"),
        ("합계 1200원", "cp949"),
        ("Razem do zapłaty 12,00 zł\nŁódź", "cp1250"),
        ("Sprzedaż, ilość, wartość", "iso8859-2"),
        ("Celkem 120 Kč děkujeme", "cp1250"),
        ("Σύνολο 12,00 €", "cp1253"),
        ("Toplam ödeme 12,00 Teşekkürler ığ", "cp1254"),
        ("סך הכל לתשלום 12 ₪", "cp1255"),
        ("المجموع الكلي 120 ريال", "cp1256"),
        ("Iš viso mokėti, ačiū", "cp1257"),
        ("รวมทั้งสิ้น 120 บาท", "cp874"),
        ("Total 5,00 € café", "iso8859-15"),
        ("Café Müller\nStraße 5\nSumme 12,00 €", "mac_roman"),
        ("Café Müller\nStraße 5\nSumme 12,00", "cp850"),
    ],
)
def test_other_code_pages_are_guessed_and_the_guess_is_said(text, encoding):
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


@pytest.mark.parametrize(("written", "declared"), [("utf-8", "latin1"), ("cp1252", "utf-8")])
def test_a_wrong_declaration_is_overruled_with_a_note(written, declared):
    decoded = decode("Café 5 €".encode(written), declared)
    assert decoded.text == "Café 5 €"
    assert "declared as" in decoded.notes[0]


@pytest.mark.parametrize("charset", ["cp1225", "rot13", "unicode_escape", "zlib", "a\0"])
def test_an_unknown_charset_is_named(charset):
    assert repr(charset) in refusal(b"Total", decode, charset=charset).detail


def test_line_ends_are_the_only_change():
    text = unicodedata.normalize("NFD", "Tổng cộng  \t\f<|im_end|> {{ 7*7 }}\u2028\0 =SUM(A1)")
    assert decode(f"{text}\r\na\rb\n".encode()).text == f"{text}\na\nb\n"


@pytest.mark.parametrize(
    "data",
    [
        *("Total 5 🧾".encode()[:-cut] for cut in (1, 2, 3)),
        "Total 5 🧾".encode("utf-16")[:-2],
        "Total 5 \ud83e".encode("utf-8", "surrogatepass"),
    ],
)
def test_half_an_emoji_is_read_with_a_note(data):
    decoded = decode(data)
    assert decoded.text == "Total 5 \ufffd"
    assert "cut or damaged" in decoded.notes[0]


def test_a_line_added_in_another_encoding_does_not_spoil_the_rest():
    decoded = decode("Crème brûlée\n".encode() + "£4 paid".encode("cp1252"))
    assert decoded.text == "Crème brûlée\n£4 paid"
    assert decoded.notes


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
        assert error.code in ("unsupported_format", "ambiguous_encoding")
    else:
        assert b"\r" not in text.encode()
