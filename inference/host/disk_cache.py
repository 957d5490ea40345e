"""A disk cache for compiled kernels, packed weights and file hashes. It is safe to delete.

An entry's key covers everything that it was made from, so no entry is ever stale. The cache
grows only when an entry is written, so that is when it is pruned.
"""

import atexit
import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from filelock import FileLock
from platformdirs import user_cache_dir

from inference.errors import InferenceError
from onrecord.errors import Code

Content = TypeVar("Content")

REMEMBER_HASH_BYTES = 16 << 20
"""A smaller file is hashed each time: that is quick, and needs no trust in its timestamps."""

KEEP_SECONDS = 30 * 86_400
"""An entry that nothing has read for this long belongs to a past version, model or machine."""
MAX_BYTES = 16 << 30
"""Holds the packed weights of several models of a few billion parameters."""
GRACE_SECONDS = 3600
"""An entry used this recently is kept whatever its size: another process may be loading it."""

_ENTRY_FILE = re.compile(r"[0-9a-f]{32}(\.\w+)?")


def cached(
    kind: str, key: str, write: Callable[[BinaryIO], object], read: Callable[[Path], Content]
) -> Content:
    """Reads an entry, writing it first if it is missing or `read` raises ValueError."""
    name = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:32]
    path = cache_folder() / kind / name
    # A marker, since touching the entry would change the stamp under which its hash is kept.
    with suppress(OSError):
        path.with_suffix(".used").touch()
    with suppress(OSError, ValueError):
        return read(path)
    prune()
    try:
        return _fill(_writable(path), write, read)
    except OSError as error:
        raise InferenceError(
            Code.CACHE_UNAVAILABLE,
            f"cannot write {kind} to {path.parent}: {error}. "
            "Make room there, or set XDG_CACHE_HOME to another folder.",
        ) from error


def prune() -> None:
    """Deletes the entries that are old, and the least recently used of those over the limit.

    A process that has one mapped keeps it. Files that are not entries are left alone.
    """
    entries: dict[Path, dict[Path, os.stat_result]] = {}
    for path in cache_folder().glob("*/*"):
        with suppress(OSError):
            if _ENTRY_FILE.fullmatch(path.name):
                entries.setdefault(path.with_suffix(""), {})[path] = path.stat()

    def idle_seconds(files: dict[Path, os.stat_result]) -> float:
        return time.time() - max(status.st_mtime for status in files.values())

    total = 0
    for files in sorted(entries.values(), key=idle_seconds):
        total += sum(status.st_size for status in files.values())
        if idle_seconds(files) > (GRACE_SECONDS if total > MAX_BYTES else KEEP_SECONDS):
            for path in files:
                with suppress(OSError):
                    path.unlink()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or user_cache_dir()) / "onrecord"


def file_sha256(path: Path, *, skip_last: int = 0) -> str:
    def compute() -> str:
        digest, left = hashlib.sha256(), path.stat().st_size - skip_last
        with path.open("rb") as file:
            while left > 0 and (chunk := file.read(min(left, 1 << 20))):
                digest.update(chunk)
                left -= len(chunk)
        return digest.hexdigest()

    def read(entry: Path) -> str:
        if len(digest := entry.read_text()) != 64:
            raise ValueError("not a SHA-256")
        return digest

    if path.stat().st_size < REMEMBER_HASH_BYTES:
        return compute()
    key = f"{file_stamp(path)} {skip_last}"
    return cached("hashes", key, lambda file: file.write(compute().encode()), read)


def file_stamp(path: Path) -> str:
    """A key that changes with the file: a copy can keep its mtime, but nothing can set ctime."""
    status = path.stat()
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{path.resolve()} {status.st_ino} {status.st_size} {times}"


def _fill(
    path: Path, write: Callable[[BinaryIO], object], read: Callable[[Path], Content]
) -> Content:
    # The lock dies with its holder, and the next writer reuses a killed writer's partial file.
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError, ValueError):
            return read(path)
        partial = path.with_suffix(".partial")
        try:
            with partial.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        return read(path)


def _writable(path: Path) -> Path:
    """Returns `path`, or a temporary one for this process if the cache folder is not writable."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.access(path.parent, os.W_OK):
            return path
    return _temporary_folder() / f"{path.parent.name}-{path.name}"


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="onrecord-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
