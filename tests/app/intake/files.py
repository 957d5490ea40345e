"""Invented files that hold several documents."""

import io
import zipfile
from email.message import EmailMessage

from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas


def invoice(number, seller="Quince Supplies Ltd", total="9.00"):
    return (
        f"{seller}\nINVOICE\nInvoice number: {number}\nDate: 14 March 2023\n"
        f"Twine 1 {total}\nTotal {total}"
    )


def pdf(*pages):
    canvas = Canvas(file := io.BytesIO(), pagesize=A4, pageCompression=0, invariant=True)
    for page in pages:
        for number, line in enumerate(page.split("\n")):
            canvas.drawString(50, 800 - 15 * number, line)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def archive(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in files.items():
            opened.writestr(name, content)
    return file.getvalue()


def message(files, body="Please see the attachments."):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "accounts@quince.example", "March"
    mail.set_content(body)
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    return mail.as_bytes()


def mailbox(messages):
    return b"".join(b"From MAILER-DAEMON Tue Mar 14 09:00:00 2023\n%b\n" % x for x in messages)
