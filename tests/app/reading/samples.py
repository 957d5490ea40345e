"""Invented files, and shorthand for checking how they are read."""

import io
import zipfile

import pytest
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from xlwt.CompoundDoc import XlsDoc

from app.reading.read import read
from onrecord.errors import RefusalError

WIDTH, HEIGHT = 600, 800
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
WORD = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def refusal(data, reader=read, **options):
    with pytest.raises(RefusalError) as caught:
        reader(data, **options)
    return caught.value


def box_of(reading, phrase):
    start = reading.text.index(phrase)
    (box,) = reading.boxes(start, start + len(phrase))
    return box


def pdf(*pages, size=(WIDTH, HEIGHT), **options):
    """Each page lists what to draw: (x, y from the top, text or picture), or a function."""
    file = io.BytesIO()
    canvas = Canvas(file, pagesize=size, **options)
    for page in pages:
        canvas.setFont("Helvetica", 10)
        for item in page:
            if callable(item):
                item(canvas)
            elif isinstance(item[2], str):
                canvas.drawString(item[0], size[1] - item[1], item[2])
            else:
                x, y, image = item
                canvas.drawImage(ImageReader(image), x, size[1] - y - image.height)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def column(x, y, *lines):
    return [(x, y + 13 * index, line) for index, line in enumerate(lines)]


def raw_pdf(content, font, *others):
    """One page whose font is written out by hand. `others` are objects 6 and on."""
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 300 200] /Contents 4 0 R "
        "/Resources << /Font << /F 5 0 R >> >> >>",
        stream(content),
        font,
        *others,
    ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer << /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF"
    return (text + table + trailer).encode()


def stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def picture(*rows, size=(400, 300)):
    """A scan. Each row is a label and a value."""
    image = Image.new("RGB", size, "white")
    for index, row in enumerate(rows):
        for x, text in zip((20, 280), row, strict=False):
            ImageDraw.Draw(image).text(
                (x, 30 + 36 * index), text, "black", ImageFont.load_default(22)
            )
    return image


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def archive(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return file.getvalue()


def compound(stream_name, content=bytes(4096)):
    """A compound file with one stream."""
    file = io.BytesIO()
    XlsDoc().save(file, content)

    def entry(name):
        return name.encode("utf-16-le").ljust(64, b"\0") + bytes([2 * len(name) + 2])

    return file.getvalue().replace(entry("Workbook"), entry(stream_name))


def links(**targets):
    items = (
        f'<Relationship Id="{k}" Type="{LINKS}/{k}" Target="{v}"/>' for k, v in targets.items()
    )
    return f"<Relationships>{''.join(items)}</Relationships>"


def docx(body, prologue="", **parts):
    document = f"{prologue}<w:document {WORD}><w:body>{body}</w:body></w:document>"
    return archive(
        {
            "_rels/.rels": links(officeDocument="word/document.xml"),
            "word/document.xml": document,
            "word/_rels/document.xml.rels": links(**{kind: f"{kind}.xml" for kind in parts}),
            **{f"word/{k}.xml": f"<w:{k} {WORD}>{xml}</w:{k}>" for k, xml in parts.items()},
        }
    )


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{run(text)}</w:p>"
