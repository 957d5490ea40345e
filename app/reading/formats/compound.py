"""Opens a compound file (MS-CFB): the container of .msg, .xls, .doc and encrypted Office files."""

import io
import struct
from typing import Literal

from olefile import OleFileIO
from olefile.olefile import DEFECT_INCORRECT

from app.reading.formats.detect import unsupported
from onrecord.errors import Code, RefusalError


def compound_kind(data: bytes) -> Literal["msg", "xls"]:
    """Tells by the streams at the top, since those below are of embedded files. Refuses others."""
    with open_compound(data) as container:
        if container.exists("__properties_version1.0"):
            return "msg"
        if container.exists("Workbook") or container.exists("Book"):
            return "xls"
        if container.exists("EncryptedPackage"):
            raise encrypted()
        if container.exists("WordDocument"):
            raise unsupported("a Word 97-2003 file (.doc)", "Save it as DOCX or PDF.")
    raise unsupported("an Office 97-2003 file", "Save it as DOCX, XLSX or PDF.")


def open_compound(data: bytes) -> OleFileIO:
    try:
        container = OleFileIO(io.BytesIO(data))
    except (OSError, LookupError, ValueError, OverflowError, struct.error):
        raise damaged() from None
    # Untidy headers are common, but by default a stream that is cut short is read in silence.
    container._raise_defects_level = DEFECT_INCORRECT
    return container


def damaged() -> RefusalError:
    detail = "the Office or Outlook file is damaged or cut short. Fetch or save it again."
    return RefusalError(Code.CORRUPT, detail)


def encrypted() -> RefusalError:
    detail = "it is an Office file protected by a password. Save a copy without the password."
    return RefusalError(Code.ENCRYPTED, detail)
