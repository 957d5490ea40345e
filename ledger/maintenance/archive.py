"""The backup file format: a tar of a manifest, the SQLite database, keys and any settings.

The manifest comes first. It gives the format's version, then each file's SHA-256 as `sha256sum`
prints it. Unpacked by any `tar`, a backup is a home folder.
"""

import hashlib
import io
import os
import re
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from ledger.signing.keystore import CHECKPOINT, KEY, NEXT_KEY, open_private, sync_folder
from onrecord.errors import Code, LedgerError, LedgerTooNewError

VERSION = 1
MANIFEST = "manifest.txt"
DATABASE = "ledger.db"
KEYS = "keys"
SETTINGS = "settings.json"

_REQUIRED = (DATABASE, f"{KEYS}/{CHECKPOINT}", f"{KEYS}/{KEY}")
_FILES = (*_REQUIRED, f"{KEYS}/{NEXT_KEY}", SETTINGS)
_TITLE = "# onrecord backup v"
_MAX_MANIFEST_BYTES = 4096
_CHUNK_BYTES = 2**20


def require_new_file(path: Path) -> None:
    if not os.access(path.parent, os.W_OK | os.X_OK):
        detail = f"{path} cannot be written: its folder is missing or closed to this user."
        raise LedgerError(Code.UNWRITABLE, detail)
    if os.path.lexists(path):
        raise LedgerError(
            Code.ALREADY_EXISTS, f"{path} exists, and a backup replaces nothing. Name a new file."
        )


def pack(folder: Path, path: Path) -> None:
    """Writes the archive atomically and durably, readable only by its owner."""
    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as staging:
            temporary = Path(staging, "temporary")
            with open(temporary, "wb", opener=open_private) as file:
                _write(folder, file)
                file.flush()
                os.fsync(file.fileno())
            try:
                # Unlike a rename, a link fails if the name has been taken meanwhile.
                os.link(temporary, path)
            except OSError:  # Or the file system has no hard links.
                require_new_file(path)
                temporary.rename(path)
        sync_folder(path.parent)
    except OSError as error:
        raise LedgerError(Code.UNWRITABLE, f"{path} cannot be written: {error.strerror}.") from None


def _write(folder: Path, file: IO[bytes]) -> None:
    names = [name for name in _FILES if (folder / name).exists()]
    lines = [f"{_TITLE}{VERSION}\n"]
    for name in names:
        with (folder / name).open("rb") as content:
            lines.append(f"{hashlib.file_digest(content, 'sha256').hexdigest()}  {name}\n")
    with tarfile.TarFile(fileobj=file, mode="w", copybufsize=_CHUNK_BYTES) as archive:

        def add(name: str, content: IO[bytes]) -> None:
            member = tarfile.TarInfo(name)
            member.size, member.mode = content.seek(0, os.SEEK_END), 0o600
            member.mtime = int((folder / DATABASE).stat().st_mtime)
            content.seek(0)
            archive.addfile(member, content)

        add(MANIFEST, io.BytesIO("".join(lines).encode()))
        for name in names:
            with (folder / name).open("rb") as content:
                add(name, content)


def unpack(path: Path, folder: Path) -> None:
    """Reads the file once from start to end, so it may be a pipe."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise LedgerError(Code.UNREADABLE, f"{path}: {error.strerror}.") from None
    digests = None
    try:
        with file, tarfile.open(fileobj=file, mode="r|", bufsize=_CHUNK_BYTES) as archive:
            digests = _read_manifest(path, archive)
            (folder / KEYS).mkdir(mode=0o700)
            while member := archive.next():
                if member.name not in digests or (content := _content(archive, member)) is None:
                    raise invalid_backup(path, f"Its manifest does not name {member.name!r:.80}.")
                if _save(content, folder / member.name) != digests.pop(member.name):
                    raise invalid_backup(path, f"Its {member.name} does not match its checksum.")
    except tarfile.TarError:
        cause = _not_a_backup(path) if digests is None else invalid_backup(path, "It is cut short.")
        raise cause from None
    except OSError as error:
        detail = f"{path} cannot be unpacked in {folder.parent}: {error.strerror}."
        raise LedgerError(Code.UNWRITABLE, detail) from None
    if digests:
        raise invalid_backup(path, f"It is cut short, before {next(iter(digests))}.")


def _read_manifest(path: Path, archive: tarfile.TarFile) -> dict[str, str]:
    member = archive.next()
    if not member or member.name != MANIFEST or (content := _content(archive, member)) is None:
        raise _not_a_backup(path)
    title, _, rest = content.read(_MAX_MANIFEST_BYTES).decode(errors="replace").partition("\n")
    if not (version := re.fullmatch(rf"{_TITLE}([1-9][0-9]{{0,8}})", title)):
        raise _not_a_backup(path)
    if int(version[1]) > VERSION:
        raise LedgerTooNewError(f"{path} is a backup of version {version[1]}")
    digests = {line[66:]: line[:64] for line in rest.splitlines()}
    # No name from the file becomes a path unless it is one of ours.
    if not set(_REQUIRED) <= digests.keys() <= set(_FILES):
        raise invalid_backup(path, "Its manifest names the wrong files.")
    return digests


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    return archive.extractfile(member) if member.isreg() and not member.issparse() else None


def _save(content: IO[bytes], path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "wb", opener=open_private) as file:
        while chunk := content.read(_CHUNK_BYTES):
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()


def invalid_backup(path: Path, why: str) -> LedgerError:
    return LedgerError(
        Code.INVALID_BACKUP, f"The backup {path} is damaged. {why} Use another copy."
    )


def _not_a_backup(path: Path) -> LedgerError:
    detail = f"{path} does not begin like a file that `onrecord backup` wrote."
    return LedgerError(
        Code.INVALID_BACKUP, f"{detail} If it is compressed or encrypted, undo that first."
    )
