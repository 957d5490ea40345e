from email.message import EmailMessage

import pytest

from app.reading.formats.dispatch import read_any
from app.reading.pages import split_pages
from app.reading.read import read
from app.reading.tables.find import find_tables
from tests.app.reading.e_invoices import CII, IBAN, PAGE, UBL, factur_x
from tests.app.reading.samples import refusal

TEXT = f"""Invoice number: LJ-1042
Invoice date: 2024-03-04
Type code: 380
Currency: EUR
Due date: 2024-04-03
Seller: Larch & Söhne GmbH
Buyer: Alder Ltd
Payment account: {IBAN}
Net amount: 1000.00
VAT: 190.00
VAT in accounting currency: 2147.00
Total: 1190.00
Amount due: 1190.00

Item\tQuantity\tUnit price\tAmount
Oak door\t2.000\t480.00\t960.00
Delivery\t\t\t40.00"""


def mail(*attachments):
    message = EmailMessage()
    message.set_content("Our invoice")
    for number, content in enumerate(attachments):
        message.add_attachment(content, "application", "octet-stream", filename=str(number))
    return message.as_bytes()


def stated(reading, term):
    [(start, end)] = reading.e_invoice.terms[term]
    return split_pages(reading)[reading.e_invoice.page - 1].text[start:end]


def test_both_syntaxes_read_alike_and_no_element_is_lost():
    reading = read(UBL.encode())
    other = "Other data\nAccounting Cost: Site 12\nParty / Party Name / Name: Larch"
    assert reading.text == f"Invoice in UBL XML\n{TEXT}\n\n{other}"
    assert stated(reading, "BT-110") == "190.00"
    assert [len(table.rows) for table in find_tables(reading)] == [2]
    assert read_any(CII.encode()).text == f"Invoice in CII XML\n{TEXT}"


@pytest.mark.parametrize(
    "data",
    [
        UBL.encode("utf-8-sig"),
        UBL.replace("UTF-8", "UTF-16").encode("utf-16"),
        UBL.encode("utf-16"),
        UBL.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        f"\r\n{UBL}".replace("\n", "\r\n").encode(),
        f"<Envelope><Header/>{UBL.partition('?>')[2]}</Envelope>".encode(),
    ],
    ids=range(6),
)
def test_it_reads_the_same_however_it_was_saved(data):
    assert read_any(data).text == read_any(UBL.encode()).text


def test_a_doctype_is_refused_and_nothing_that_it_names_is_read(tmp_path):
    (tmp_path / "private").write_text("private words")
    doctype = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]>'
    error = refusal((doctype + CII.replace("LJ-1042", "&e;")).encode(), read_any)
    assert (error.code, "DOCTYPE" in error.detail) == ("unsupported_format", True)


def test_damaged_xml_and_several_invoices_are_refused():
    assert refusal(UBL.encode()[:-30], read_any).code == "corrupt"
    assert "several" in refusal(f"<All>{CII}{CII}</All>".encode(), read_any).detail


def test_the_xml_inside_a_pdf_is_its_last_page():
    reading = read_any(factur_x())
    assert reading.text == "\n".join(PAGE) + f"\n\nInvoice in CII XML\n{TEXT}"
    assert (reading.e_invoice.page, stated(reading, "BT-112")) == (2, "1190.00")
    assert (reading.printed.text, reading.printed.page_starts) == ("\n".join(PAGE), (0,))


def test_a_pdf_is_read_by_itself_if_its_xml_is_broken_or_only_a_supporting_paper():
    broken, other = read_any(factur_x(CII[:-30])), read_any(factur_x(name="last-month.xml"))
    assert (broken.text, broken.e_invoice, other.e_invoice) == ("\n".join(PAGE), None, None)
    assert "was not read: the e-invoice's XML is damaged" in broken.notes[0]


def test_one_attached_invoice_speaks_for_a_message_and_two_do_not():
    assert stated(read_any(mail(UBL.encode(), b"Terms")), "BT-1") == "LJ-1042"
    twice = read_any(mail(factur_x(), CII.encode(), b"Terms"))
    assert (stated(twice, "BT-1"), twice.printed.text[-5:]) == ("LJ-1042", "Terms")
    two = read_any(mail(factur_x(), CII.replace("1042", "1043").encode()))
    assert two.e_invoice is None
    assert "several e-invoices" in two.notes[-1]
