"""Decodes bytes to text, with the declared charset or else the one that chardet detects."""

import codecs
import re
from dataclasses import dataclass

from onrecord.errors import Code, RefusalError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_UNICODE_WITHOUT_BOM = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_EAST_ASIAN = ("cp932", "euc-jp", "iso-2022-jp", "gb18030", "big5", "cp949")
ENCODINGS = (*_UNICODE, *_UNICODE_WITHOUT_BOM, *_EAST_ASIAN, "cp1252")
"""What chardet chooses from. With a second single-byte encoding, `£4.00` reads as `Ł4.00`."""

# Senders name a standard charset and write the vendor's superset of it, as browsers assume.
# The `webencodings` table cannot replace this one: it reads UTF-8 mail labelled `us-ascii` as
# cp1252, takes `utf-16` for little-endian and `gb2312` for GBK, and lacks `latin-1` and `cp850`.
_SUPERSETS = {
    "ascii": "utf-8",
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

# Tabs, line and page breaks, escape and the DOS end-of-file mark all occur in text.
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Decoded:
    text: str
    notes: tuple[str, ...] = ()


def decode(
    data: bytes, charset: str | None = None, encodings: tuple[str, ...] = ENCODINGS
) -> Decoded:
    """Returns normalised text. Refuses binary data and an unknown `charset`."""
    encoding = codec_name(charset) if charset else _detect(data, encodings)
    if encoding is None:
        raise RefusalError(
            Code.UNSUPPORTED_FORMAT,
            f"its encoding is given as {charset!r}, which is not a known one. "
            "Use a name such as utf-8, windows-1252 or shift_jis.",
        )
    text = data.decode(encoding, "replace")
    _refuse_binary(text)
    notes = []
    if not charset and encoding not in _UNICODE and not text.isascii():
        notes.append(
            f"The encoding is not declared and was guessed to be {encoding}. "
            "If letters look wrong, name the encoding or save the file as UTF-8."
        )
    if "\ufffd" in text:
        notes.append(f"Some characters are damaged, or not {encoding}. Each was read as \ufffd.")
    return Decoded(normalise_text(text), tuple(notes))


def normalise_text(text: str) -> str:
    """Text as it is stored: `\\n` line ends, no byte-order mark and no lone surrogates."""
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


def _detect(data: bytes, encodings: tuple[str, ...]) -> str:
    import chardet

    # chardet has no option to skip file signatures, and takes text that starts `BMW` for a bitmap.
    data = re.sub(rb"\A(?=[A-Za-z]{2}[^\0])", b"  ", data)
    found = chardet.detect(
        data, include_encodings=encodings, max_bytes=len(data) + 1, compat_names=False
    )
    # It names no encoding for what it thinks binary. `_refuse_binary` decides that instead.
    return found["encoding"] or "utf-8"


def _refuse_binary(text: str) -> None:
    """A few control characters, or zeros that pad the end, do not make text binary."""
    sample = text[:65536].rstrip("\0")
    allowed = max(len(sample) // 25, min(3, len(sample) // 5))
    if len(_CONTROL.findall(sample)) > allowed or (text and not sample):
        raise RefusalError(
            Code.UNSUPPORTED_FORMAT,
            "it is binary data, not text or a format that can be read. "
            "Save it as PDF, DOCX, XLSX, an image or plain text.",
        )
