"""Passes a ZIP package to the reader of its kind. Refuses other kinds, and damaged files."""

import io
import zipfile
import zlib

from lxml import etree

from app.reading.formats.detect import unsupported
from app.reading.formats.office.docx import read_docx
from app.reading.formats.office.odf import read_odf
from app.reading.formats.office.package import Package, tag
from app.reading.formats.office.xlsx import read_xlsx
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError

_PARSE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    etree.XMLSyntaxError,
    EOFError,
    LookupError,
    ValueError,
)


def read_office(data: bytes) -> Reading:
    try:
        return _read(Package(zipfile.ZipFile(io.BytesIO(data))))
    except _PARSE_ERRORS:
        detail = "the Office or ZIP file is damaged or cut short. Fetch or save it again."
        raise RefusalError(Code.CORRUPT, detail) from None


def _read(package: Package) -> Reading:
    if "mimetype" in package:
        return read_odf(package)
    main = next(iter(package.related("", "officeDocument").values()), None)
    if main is None:
        raise unsupported("a ZIP archive", "Unpack it first, or send it with the extractor `auto`.")
    if main.endswith(".bin"):
        raise unsupported("a binary Excel file (.xlsb)", "Save it as XLSX.")
    root = package.xml(main)
    match tag(root):
        case "document":
            return read_docx(package, main, root)
        case "workbook":
            return read_xlsx(package, main, root)
    raise unsupported("a presentation or drawing", "Save it as PDF.")
