import email
import email.policy
import struct
from datetime import UTC, datetime

from compressed_rtf import compress
from msgforge import Message
from oxmsg.storage import Storage, Stream

from app.reading.formats import outlook
from app.reading.formats.dispatch import read_any
from tests.app.reading.samples import compound, pdf, refusal


def message(**more):
    return Message(
        subject="Rechnung für März\r\nBcc: nobody",
        sender=("accounts@larch.example", "Larch, Jörg"),
        to=[("office@alder.example", "Alder Ltd")],
        cc=[("books@alder.example", "")],
        sent=datetime(2024, 3, 4, 9, 30, tzinfo=UTC),
        **more,
    )


def storage(name, header_bytes, values, *storages):
    """A message or an attachment with properties that no writer at hand produces."""
    table, streams = bytes(header_bytes), []
    for id_, value in values.items():
        kind = 0x001F if isinstance(value, str) else 0x0102
        table += struct.pack("<HH12x", kind, id_)
        content = value.encode("utf-16-le") if isinstance(value, str) else value
        streams.append(Stream(f"__substg1.0_{id_:04X}{kind:04X}", content))
    return Storage(name, (Stream("__properties_version1.0", table), *streams), storages)


def read_storage(monkeypatch, root):
    monkeypatch.setattr(Storage, "from_ole", lambda container: root)
    return read_any(compound("__properties_version1.0"))


def test_a_message_reads_as_its_eml_would():
    sent = message(text_body="Due: £264.00")
    sent.attach_bytes("Fälliges.pdf", pdf([(50, 100, "Total 264.00")]))
    reading = read_any(sent.as_bytes())
    assert reading.text == (
        "From: Larch, Jörg <accounts@larch.example>\nTo: Alder Ltd <office@alder.example>\n"
        "Cc: books@alder.example\nDate: Mon, 04 Mar 2024 09:30:00 +0000\n"
        "Subject: Rechnung für März Bcc: nobody\nAttachment: Fälliges.pdf\n\n"
        "Due: £264.00\n\nTotal 264.00"
    )
    assert (reading.media_type, len(reading.page_starts)) == (outlook.MEDIA_TYPE, 2)


def test_it_becomes_the_same_standard_message_every_time():
    sent = message(html_body="<p>See the file</p>")
    sent.attach_bytes("a.bin", bytes(range(256)))
    converted = outlook.as_email(sent.as_bytes())
    assert converted == outlook.as_email(sent.as_bytes())
    parsed = email.message_from_bytes(converted, policy=email.policy.default)
    assert parsed["From"].addresses[0].addr_spec == "accounts@larch.example"
    assert [one.get_content() for one in parsed.iter_attachments()] == [bytes(range(256))]


def test_an_attachment_does_not_decide_the_format():
    sent = message(text_body="Locked")
    sent.attach_bytes("locked.xlsx", compound("EncryptedPackage"))
    reading = read_any(sent.as_bytes())
    assert reading.unread_pages == (2,)
    assert "password" in reading.notes[-1]


def test_a_forwarded_message_and_a_body_in_rich_text_are_read(monkeypatch):
    rich = compress(rb"{\rtf1\ansi\ansicpg1252 Total \'a312.00\par}")
    inner = storage("__substg1.0_3701000D", 24, {0x0037: "Invoice 7", 0x1009: rich})
    attached = storage("__attach_version1.0_#0", 8, {0x3001: "Invoice 7"}, inner)
    reading = read_storage(monkeypatch, storage("", 32, {0x1000: "See below"}, attached))
    assert reading.text.endswith("See below\n\nSubject: Invoice 7\n\nTotal £12.00")


def test_an_attachment_that_is_only_a_link_is_unread(monkeypatch):
    link = storage("__attach_version1.0_#0", 8, {0x3707: "invoice.pdf"})
    assert read_storage(monkeypatch, storage("", 32, {0x1000: "Here"}, link)).unread_pages == (2,)


def test_a_message_that_is_cut_short_is_refused():
    sent = message(text_body="Here")
    sent.attach_bytes("long.txt", b"Total 9.00\n" * 2000)
    whole = sent.as_bytes()
    for length in (len(whole) // 2, len(whole) - 2000):
        assert refusal(whole[:length], read_any).code == "corrupt"
