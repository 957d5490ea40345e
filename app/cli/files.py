"""Reads the files that commands are given, and writes their output files."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from app.intake.unpack import is_clutter
from app.reading.decoding import decode
from app.reading.limits import MAX_FILE_BYTES
from onrecord.errors import Code, RefusalError

MAX_NOTE_BYTES = 2**20
MAX_PIPED_BYTES = 2**30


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


def open_file(path: Path) -> IO[bytes]:
    """Opens a file that may be too large to hold in memory. A pipe is read, as it cannot seek."""
    if not path.is_file():
        return io.BytesIO(read_file(path, limit=MAX_PIPED_BYTES))
    try:
        return path.open("rb")
    except OSError as error:
        raise RefusalError(Code.UNREADABLE, f"{path}: {error.strerror}.") from None


def read_note(path: Path) -> str:
    """Reads a saved checkpoint or key, in whatever encoding a shell wrote it."""
    return decode(read_file(path, limit=MAX_NOTE_BYTES)).text


def read_key(key_or_file: str) -> str:
    """A public key has plus signs in it. Anything else names a file that holds one."""
    return key_or_file if "+" in key_or_file else read_note(Path(key_or_file)).strip()


def expand_folders(paths: Iterable[Path]) -> list[Path]:
    """Replaces each folder with its files, sorted. An empty folder is kept, to be refused later."""
    return [file for path in paths for file in list(_files_in(path)) or [path]]


def _files_in(folder: Path) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        yield folder
        return
    for entry in entries:
        if is_clutter(entry.name):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _files_in(entry)
        elif entry.is_file() or entry.is_symlink():
            yield entry


def write_file(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Writes to a temporary file and renames it, so that the file appears whole or not at all."""
    direct = path.exists() and not path.is_file()
    draft = path if direct else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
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
