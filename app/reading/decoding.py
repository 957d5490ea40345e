"""Bytes to text: a byte-order mark, the sender's word, UTF-8, and only then a guess."""

import codecs
import re
import unicodedata
from dataclasses import dataclass, replace

from onrecord.errors import Code, RefusalError

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Senders name the standard and write the vendor's superset of it. Browsers assume the same.
_SUPERSETS = {
    "ascii": "utf-8",
    "utf-8-sig": "utf-8",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc_kr": "cp949",
}
_ALIASES = {"windows-874": "cp874", "iso-8859-8-i": "iso8859-8", "x-sjis": "cp932"}
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "charmap"}
_MULTI_BYTE = ("cp932", "cp949", "cp950", "gb", "big5", "euc", "iso2022", "shift", "utf")

_SAMPLE = 65536
# Tabs, line and page ends, escapes and the end-of-file mark of DOS are at home in text.
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_HALF_EMOJI = re.compile(b"\xf0\x9f[\x80-\xbf]?(?![\x80-\xbf])|\xed[\xa0-\xbf][\x80-\xbf]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DAMAGED = "Some characters are cut or damaged. Each was read as \ufffd."


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str
    notes: tuple[str, ...] = ()


def decode(data: bytes, charset: str | None = None) -> Decoded:
    """Text with `\\n` line ends, no byte-order mark and no lone surrogates.

    `charset` is what the sender declared. Binary data and an unknown charset are refused as
    `unsupported_format`, and text that makes sense in no encoding as `ambiguous_encoding`.
    """
    declared = codec_name(charset) if charset else None
    if charset and not declared:
        raise RefusalError(
            Code.UNSUPPORTED_FORMAT,
            f"its encoding is given as {charset!r}, which is not a known one. "
            "Use a name such as utf-8, windows-1252 or shift_jis.",
        )
    decoded = _marked(data) or _as_declared(data, declared) or _detected(data, declared)
    if _is_binary(decoded.text):
        raise _binary()
    return replace(decoded, text=normalise_text(decoded.text))


def normalise_text(text: str) -> str:
    """The form in which every reader's text is stored."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if _SURROGATE.search(text):
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def codec_name(charset: str) -> str | None:
    """Python's codec for a declared charset, if there is one."""
    label = charset.strip(" \"'").lower()
    try:
        name = codecs.lookup(_ALIASES.get(label, label)).name
        "a".encode(name)
    except (LookupError, ValueError):
        return None
    return None if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


def unicode_form(data: bytes) -> str | None:
    """The form of Unicode that a byte-order mark, or the pattern of zero bytes, gives away."""
    marked = (encoding for mark, encoding in _MARKS if data.startswith(mark))
    return next(marked, None) or _unmarked_wide_form(data[:_SAMPLE])


def _marked(data: bytes) -> Decoded | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            body = data[len(mark) :]
            return _repaired_utf8(body) if encoding == "utf-8" else _wide(body, encoding)
    return None


def _as_declared(data: bytes, encoding: str | None) -> Decoded | None:
    # These are left to detection, which also finds the byte order and copes with damage.
    if encoding is None or encoding in ("utf-8", "utf-16", "utf-32"):
        return None
    if encoding.startswith(("utf-16", "utf-32")):
        return _wide(data, encoding)
    if _unmarked_wide_form(data[:_SAMPLE]):
        return None
    # Text in a code page is almost never valid UTF-8, and UTF-8 is often labelled wrongly.
    if not encoding.startswith(_MULTI_BYTE) and not data.isascii() and _strict(data, "utf-8"):
        return None
    return _strict(data, encoding)


def _detected(data: bytes, declared: str | None) -> Decoded:
    decoded = _unicode(data) or _guessed(data)
    if declared and not decoded.encoding.startswith(declared):
        note = f"The text is declared as {declared}, but was read as {decoded.encoding}."
        return replace(decoded, notes=(note, *decoded.notes))
    return decoded


def _unicode(data: bytes) -> Decoded | None:
    if encoding := _unmarked_wide_form(data[:_SAMPLE]):
        return _wide(data, encoding)
    if b"\x1b$B" in data and (japanese := _strict(data, "iso2022_jp_ext")):
        return japanese
    if decoded := _strict(data, "utf-8"):
        return decoded
    if _is_binary(data[:_SAMPLE].decode("latin-1")):
        raise _binary()
    return _repaired_utf8(data) if _is_mostly_utf8(data) else None


def _guessed(data: bytes) -> Decoded:
    from app.reading.code_pages import guess

    encoding, note = guess(data)
    text = data.decode(encoding, "replace")
    return Decoded(text, encoding, (note, _DAMAGED) if "\ufffd" in text else (note,))


def _strict(data: bytes, encoding: str) -> Decoded | None:
    try:
        return Decoded(data.decode(encoding), encoding)
    except UnicodeError:
        return None


def _wide(data: bytes, encoding: str) -> Decoded:
    return _strict(data, encoding) or Decoded(
        data.decode(encoding, "replace"), encoding, (_DAMAGED,)
    )


def _unmarked_wide_form(sample: bytes) -> str | None:
    """In UTF-16 and UTF-32, spaces, digits and line ends bring zero bytes with them."""
    narrow_is_binary = _is_binary(sample.decode("latin-1"))
    if b"\0" not in sample.rstrip(b"\0") and not narrow_is_binary:
        return None
    if not narrow_is_binary and sample.count(0) * 3 < len(sample) and _strict(sample, "utf-8"):
        return None
    found = []
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = codecs.getincrementaldecoder(encoding)("replace").decode(sample).rstrip("\0")
        odd = sum(_is_odd(char) for char in text.replace("\0", ""))
        num_ascii = len(text.encode("ascii", "ignore"))
        if text and odd <= len(text) // 20 and num_ascii * 10 >= len(text) and not _is_binary(text):
            found.append((num_ascii / len(text), encoding))
    return max(found)[1] if found else None


def _is_odd(char: str) -> bool:
    return char == "\ufffd" or (
        unicodedata.category(char) in ("Cc", "Cn", "Co") and not char.isspace()
    )


def _is_mostly_utf8(data: bytes) -> bool:
    whole, num_halves = _HALF_EMOJI.subn(b"", data)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text = decoder.decode(whole)
    cut = decoder.getstate()[0]
    num_stray = sum(map(len, _STRAY_BYTES.findall(text)))
    num_sound = len(text) - len(text.encode("ascii", "ignore")) - num_stray + num_halves
    # One last byte proves little, since it is also how `Café` ends in a code page.
    num_sound += len(cut) > 1 or cut == b"\xf0"
    return num_sound > 0 and num_sound >= 2 * num_stray


def _repaired_utf8(data: bytes) -> Decoded:
    """UTF-8 that was cut short, or had a line added by a program that writes Windows-1252."""
    if decoded := _strict(data, "utf-8"):
        return decoded
    notes: dict[str, None] = {}

    def repair(run: re.Match[str]) -> str:
        stray = run[0].encode("utf-8", "surrogateescape")
        if len(stray) == 6 and _HALF_EMOJI.match(stray) and stray[0] == stray[3] == 0xED:
            return stray.decode("utf-8", "surrogatepass")
        is_cut = run.end() == len(run.string) and stray[0] >= 0xC2
        if is_cut or re.match(b"[\xe0-\xf4][\x80-\xbf]", stray):
            notes[_DAMAGED] = None
            return "\ufffd"
        notes["Some bytes are not UTF-8 like the rest. They were read as cp1252."] = None
        return stray.decode("cp1252", "replace")

    text = _STRAY_BYTES.sub(repair, data.decode("utf-8", "surrogateescape"))
    return Decoded(text, "utf-8", tuple(notes))


def _is_binary(text: str) -> bool:
    """A few control characters, or zeros that pad the end, do not make text binary."""
    sample = text[:_SAMPLE].rstrip("\0")
    num_controls = len(_CONTROL.findall(sample))
    allowed = max(len(sample) // 25, min(3, len(sample) // 5))
    return num_controls > allowed or (text != "" and sample == "")


def _binary() -> RefusalError:
    return RefusalError(
        Code.UNSUPPORTED_FORMAT,
        "it is binary data, not text or a format that can be read. "
        "Save it as PDF, DOCX, XLSX, an image or plain text.",
    )
