"""Unpacks ZIP files, mailboxes and e-mail, nested, one member at a time."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message

from app.intake.cover_notes import is_cover_note
from app.reading.decoding import normalise_text
from app.reading.formats import mail
from app.reading.formats.detect import Format, detect_format
from app.reading.formats.mailbox import MAILBOX, is_mailbox, split_mailbox
from app.reading.limits import MAX_FILE_BYTES, MAX_TEXT_LENGTH, require_within
from app.reading.read import outlook_as_email
from app.reading.result import Reading
from ledger.format.value import Value
from onrecord.errors import Code, RefusalError

MAX_DEPTH = 8
"""Archives, mailboxes and messages inside each other. Each forwarding of a message adds one."""
MAX_MEMBERS = 20_000
"""Files and messages at all depths together."""
MAX_TOTAL_BYTES = 2**30
"""The sizes of all members together."""

_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "__macosx"})
# Office files are ZIP files too, and have one of these at their top.
_PACKAGE_FILES = frozenset({"[Content_Types].xml", "mimetype"})
_IS_ENCRYPTED = 0x1

MemberPath = tuple[str, ...]


@dataclass(frozen=True)
class Member:
    """A file that holds no others."""

    path: MemberPath
    """The names that lead to it, outermost first. Empty for the file that was given."""
    data: bytes
    charset: str | None = None


class LeftOut(Value):
    """A member that became no document."""

    path: MemberPath
    is_refused: bool
    """True if it could not be read, and False if it was passed over on purpose."""
    code: str
    detail: str


def refused(path: MemberPath, error: RefusalError) -> LeftOut:
    return LeftOut(path=path, is_refused=True, code=error.code, detail=error.detail)


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or left by a file manager or an editor."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def list_members(data: bytes) -> Reading | None:
    """The names in a container, as its text. None for a file that holds no others.

    It unpacks everything once, so that a file past a limit is refused before any is stored.
    """
    require_within(len(data), MAX_FILE_BYTES, "bytes")
    paths = [member.path for member in unpack(data)]
    if not paths:
        raise RefusalError(Code.EMPTY, "the archive has no files in it.")
    if paths == [()]:
        return None
    text = normalise_text("\n".join(" / ".join(path) for path in paths if path))
    return Reading(text=text[:MAX_TEXT_LENGTH], media_type=_media_type(data), reader="members/1")


def unpack(data: bytes) -> Iterator[Member | LeftOut]:
    """Yields every member, in the same order each time. A plain file yields itself."""
    return _Unpacker().open(Member((), data), depth=0)


class _Unpacker:
    def __init__(self) -> None:
        self._num_members = self._num_bytes = 0

    def open(self, file: Member, depth: int) -> Iterator[Member | LeftOut]:
        try:
            content = _open(file.data)
        except RefusalError as error:
            if not file.path:
                raise
            yield refused(file.path, error)
            return
        if isinstance(content, zipfile.ZipFile):
            yield from self._archive(content, file.path, _deeper(depth))
        elif isinstance(content, Message):
            yield from self._message(content, file, _deeper(depth))
        elif is_mailbox(file.data):
            for number, data in enumerate(split_mailbox(file.data), 1):
                self._count(1, len(data))
                inner = Member((*file.path, f"message {number}"), data)
                yield from self.open(inner, _deeper(depth))
        else:
            yield file

    def _archive(
        self, archive: zipfile.ZipFile, path: MemberPath, depth: int
    ) -> Iterator[Member | LeftOut]:
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
        # By the declared sizes, before anything is inflated. No entry is read past its own.
        self._count(len(entries), sum(entry.file_size for entry in entries))
        if path and not entries:
            yield _omitted(path, "empty", "the archive has no files in it.")
        for entry in entries:
            names = [name for name in entry.filename.replace("\\", "/").split("/") if name != "."]
            inner = (*path, "/".join(names))
            if any(is_clutter(name) for name in names if name != ".."):
                yield _omitted(inner, "hidden_file", "it is a hidden or a system file.")
                continue
            try:
                data = _inflate(archive, entry)
            except RefusalError as error:
                yield refused(inner, error)
            else:
                yield from self.open(Member(inner, data), depth)

    def _message(self, message: Message, file: Member, depth: int) -> Iterator[Member | LeftOut]:
        parts = list(mail.attachments_of(message))
        if all(map(mail.is_logo, parts)):
            yield file
            return
        if mail.is_cut_short(message):
            detail = "the message is cut short, so attachments may be missing. Fetch it again."
            yield refused(file.path, RefusalError(Code.CORRUPT, detail))
        for part in parts:
            inner = Member((*file.path, mail.name_of(part)), _bytes(part), mail.charset_of(part))
            self._count(1, len(inner.data))
            if mail.is_logo(part):
                yield _omitted(inner.path, "inline_picture", "it is a small picture in the text.")
            else:
                yield from self.open(inner, depth)
        path = (*file.path, "body.eml")
        if is_cover_note(message):
            yield _omitted(path, "cover_note", "it is a short note beside the attachments.")
        else:
            _detach(message, {id(part) for part in parts})
            yield Member(path, _serialise(message))

    def _count(self, num_members: int, num_bytes: int) -> None:
        self._num_members += num_members
        self._num_bytes += num_bytes
        require_within(self._num_members, MAX_MEMBERS, "files and messages in it")
        require_within(self._num_bytes, MAX_TOTAL_BYTES, "bytes once it is unpacked")


def _deeper(depth: int) -> int:
    require_within(depth + 1, MAX_DEPTH, "levels of archives and messages")
    return depth + 1


def _omitted(path: MemberPath, code: str, detail: str) -> LeftOut:
    return LeftOut(path=path, is_refused=False, code=code, detail=detail)


def _media_type(container: bytes) -> str:
    if is_mailbox(container):
        return MAILBOX
    types = {Format.OFFICE: "application/zip", Format.COMPOUND: "application/vnd.ms-outlook"}
    return types.get(detect_format(container), "message/rfc822")


def _open(data: bytes) -> zipfile.ZipFile | Message | None:
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            raise _damaged() from None
        return archive if _PACKAGE_FILES.isdisjoint(archive.namelist()) else None
    if is_mailbox(data):
        return None
    if converted := outlook_as_email(data):
        data = converted
    elif detect_format(data) is not Format.EMAIL:
        return None
    try:
        message = mail.parse_message(data)
    except RecursionError:
        raise RefusalError(Code.TOO_LARGE, "the message's parts are nested too deeply.") from None
    mail.require_unencrypted(message)
    return message


def _inflate(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    require_within(entry.file_size, MAX_FILE_BYTES, "bytes")
    if entry.flag_bits & _IS_ENCRYPTED:
        raise RefusalError(Code.ENCRYPTED, "it is protected by a password. Unpack it first.")
    # For other methods, `zipfile` sets no bound on what one step inflates to.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        detail = "it is compressed by another method than Deflate. Unpack it first."
        raise RefusalError(Code.UNSUPPORTED_FORMAT, detail)
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
        raise _damaged() from None


def _damaged() -> RefusalError:
    return RefusalError(Code.CORRUPT, "the ZIP file is damaged or cut short. Fetch it again.")


def _bytes(part: Message) -> bytes:
    if part.get_content_type() == "message/rfc822" and part.is_multipart():
        return _serialise(mail.parts_of(part)[0])
    return _serialise(part) if part.is_multipart() else mail.content_of(part)


def _serialise(message: Message) -> bytes:
    # Without the header, a message of plain text may not be told from a letter.
    if "MIME-Version" not in message:
        message["MIME-Version"] = "1.0"
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))


def _detach(part: Message, attachments: set[int]) -> None:
    """Takes the attachments out, so that the body holds no other document."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        part.set_payload([each for each in mail.parts_of(part) if id(each) not in attachments])
        for inner in mail.parts_of(part):
            _detach(inner, attachments)
