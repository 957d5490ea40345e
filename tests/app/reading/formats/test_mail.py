from email.message import EmailMessage

import pytest

from app.reading.formats.dispatch import read_any
from app.reading.limits import MAX_ATTACHMENTS
from tests.app.reading.samples import box_of, pdf, picture, refusal, saved

pytestmark = pytest.mark.usefixtures("without_ocr")


def message(body="Please pay 5 €.", **options):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Café Larch <bills@larch.example>", "Rechnung für März"
    mail.set_content(body, **options)
    return mail


def attach(mail, content, name):
    mail.add_attachment(content, "application", "octet-stream", filename=name)


@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
@pytest.mark.parametrize("transfer", ["base64", "quoted-printable", "8bit"])
def test_headers_and_body_are_decoded(charset, transfer):
    assert read_any(bytes(message(charset=charset, cte=transfer))).text == (
        "From: Café Larch <bills@larch.example>\nSubject: Rechnung für März\n\nPlease pay 5 €."
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_message_saved_again_by_an_editor_reads_the_same(encoding):
    sent = bytes(message(cte="base64"))
    assert read_any(sent.decode().encode(encoding)) == read_any(sent)


@pytest.mark.parametrize("plain", ["The total due is 9.00", "See HTML"])
def test_one_alternative_is_read_and_never_a_stub(plain):
    mail = message(plain)
    mail.add_alternative("<p>The total due is <b>9.00</b>", subtype="html")
    assert read_any(bytes(mail)).text.endswith("März\n\nThe total due is 9.00")


def test_attachments_follow_as_pages_with_their_boxes():
    mail, forwarded = message(), message("Forwarded note")
    attach(forwarded, pdf([(50, 100, "Invoice")], [(300, 400, "Total 9.00")]), "März.pdf")
    mail.add_attachment(forwarded)
    reading = read_any(bytes(mail))
    pages = [reading.page_at(reading.text.index(word)) for word in ("Please", "Forwarded", "Total")]
    assert pages == [1, 2, 4]
    assert box_of(reading, "Total")[0] == pytest.approx(0.5, abs=0.005)
    assert "The attachment März.pdf starts on page 3." in reading.notes


@pytest.mark.parametrize("content", [b"%PDF-1.4 cut", saved(picture(("Total",)), "PNG")], ids=len)
def test_an_unreadable_attachment_is_an_unread_page_after_the_body(content):
    attach(mail := message(), content, "bill")
    reading = read_any(bytes(mail))
    assert "Please pay" in reading.text
    assert reading.unread_pages == (2,)
    assert "bill is unread" in reading.notes[-1]


def test_a_logo_in_the_body_is_not_an_unread_page():
    mail = message('<p>Total 9.00<img src="cid:logo">', subtype="html")
    mail.add_related(saved(picture(("Larch",)), "PNG"), "image", "png", cid="<logo>")
    assert read_any(bytes(mail)).unread_pages == ()


def test_a_message_cut_short_says_so():
    attach(mail := message(), b"Total 9.00\n" * 50, "bill.txt")
    reading = read_any(bytes(mail)[:-200])
    assert reading.unread_pages == (1,)
    assert "cut short" in reading.notes[0]


def test_too_many_attachments_are_refused():
    mail = message()
    for number in range(MAX_ATTACHMENTS + 1):
        attach(mail, b"x", f"{number}.txt")
    assert refusal(bytes(mail), read_any).code == "too_large"
