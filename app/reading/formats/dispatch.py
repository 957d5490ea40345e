"""Calls the reader for a file's format, in this process. Readers are imported on first use."""

from app.reading.formats.detect import Format, detect_format
from app.reading.formats.plain import read_plain
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError


def read_any(data: bytes, password: str | None = None, charset: str | None = None) -> Reading:
    try:
        return _read(data, password, charset)
    except RefusalError:
        raise
    except MemoryError:
        detail = "reading it takes more memory than the limit. Split it, or save a smaller copy."
        raise RefusalError(Code.TOO_LARGE, detail) from None
    except ImportError as error:
        detail = f"the library that reads it does not load ({error}). Install onrecord again."
        raise RefusalError(Code.UNREADABLE, detail) from error
    except Exception as error:
        # Report only the exception type, since its message may quote the document.
        detail = f"the reader failed on it ({type(error).__name__}). Print it to a new PDF."
        raise RefusalError(Code.UNREADABLE, detail) from error


def _read(data: bytes, password: str | None, charset: str | None) -> Reading:
    match detect_format(data):
        case Format.TEXT:
            return read_plain(data, charset)
        case Format.PDF:
            from app.reading.formats.pdf.reader import read_pdf

            return read_pdf(data, password)
        case Format.IMAGE:
            from app.reading.formats.image import read_image

            return read_image(data)
        case Format.OFFICE:
            from app.reading.formats.office.reader import read_office

            return read_office(data)
        case Format.HTML:
            from app.reading.formats.html import read_html

            return read_html(data, charset)
        case Format.E_INVOICE:
            from app.reading.formats.einvoice.reader import read_e_invoice

            return read_e_invoice(data) or read_plain(data, charset)
        case Format.COMPOUND:
            return _read_compound(data, password)
        case Format.EMAIL:
            from app.reading.formats.mail import read_mail

            return read_mail(data, lambda content, declared: read_any(content, password, declared))


def _read_compound(data: bytes, password: str | None) -> Reading:
    from app.reading.formats.compound import compound_kind

    if compound_kind(data) == "xls":
        from app.reading.formats.office.xls import read_xls

        return read_xls(data)
    from app.reading.formats import outlook

    reading = read_any(outlook.as_email(data), password)
    origin = {"media_type": outlook.MEDIA_TYPE, "reader": f"msg/1 {reading.reader}"}
    return reading.model_copy(update=origin)
