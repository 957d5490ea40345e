"""The files that commands are given, and the ones that they write."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from app.reading.decoding import decode
from app.reading.limits import MAX_FILE_BYTES
from onrecord.errors import Code, RefusalError

# What file managers leave in folders.
LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx"})
MAX_NOTE_BYTES = 2**20


def read_file(path: Path, code: Code = Code.UNREADABLE, limit: int = MAX_FILE_BYTES) -> bytes:
    too_large = RefusalError(Code.TOO_LARGE, f"{path}: it is over the limit of {limit:,} bytes.")
    try:
        if path.stat().st_size > limit:
            raise too_large
        with path.open("rb") as file:
            # A pipe has no size until it has been read.
            data = file.read() if path.is_file() else file.read(limit + 1)
    except IsADirectoryError:
        raise RefusalError(code, f"{path}: it is a folder with no file to read.") from None
    except OSError as error:
        raise RefusalError(code, f"{path}: {error.strerror}.") from None
    if len(data) > limit:
        raise too_large
    return data


def read_note(path: Path) -> str:
    """A checkpoint or a key that was kept elsewhere, in whatever encoding a shell saved it."""
    return decode(read_file(path, limit=MAX_NOTE_BYTES)).text


def expand(paths: Iterable[Path]) -> list[Path]:
    """Each folder gives way to its files, in order of name. One with none stays, to be refused."""
    return [file for path in paths for file in list(_files_in(path)) or [path]]


def _files_in(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.name.startswith((".", "~$")) or entry.name.lower() in LITTER:
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _files_in(entry)
        elif entry.is_file() or entry.is_symlink():
            yield entry


@contextlib.contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all."""
    direct = path.exists() and not path.is_file()
    draft = path if direct else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        if not direct:
            draft.replace(path)
    except OSError as error:
        raise RefusalError(
            Code.UNWRITABLE, f"{path} cannot be written: {error.strerror}."
        ) from None
    finally:
        if not direct:
            with contextlib.suppress(OSError):
                draft.unlink()
