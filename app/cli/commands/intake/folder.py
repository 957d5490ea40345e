"""Finds the files in a watched folder that are fully written, and have not been taken yet."""

import contextlib
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

from app.cli.files import expand_folders

# What browsers and file servers call a file until they have finished it.
UNFINISHED_SUFFIXES = frozenset(
    {".crdownload", ".download", ".filepart", ".part", ".partial", ".tmp"}
)


class WatchedFolder:
    """A version of a file is its path, size and time of change. The journal lists those taken."""

    def __init__(self, folder: Path, journal: Path, settle_seconds: float) -> None:
        self._folder = folder
        self._journal = journal
        self._settle_seconds = settle_seconds
        self._taken = set(journal.read_text().split()) if journal.exists() else set()
        self._first_seen: dict[str, float] = {}
        self.is_settling = False
        """Whether the last look found a file that had changed too lately to tell."""

    def finished_files(self) -> dict[Path, str]:
        """The files to take now, each with its version."""
        paths = (x for x in expand_folders([self._folder]) if x.is_file())
        named = (x for x in paths if x.suffix.lower() not in UNFINISHED_SUFFIXES)
        versions = {x: self.version_of(x) for x in named}
        new = {path: each for path, each in versions.items() if each and each not in self._taken}
        # By this process's own clock: a copy may keep its source's time, and a share has its own.
        now = time.monotonic()
        self._first_seen = {each: self._first_seen.get(each, now) for each in new.values()}
        settled = {x for x, seen in self._first_seen.items() if now - seen >= self._settle_seconds}
        self.is_settling = len(settled) < len(new)
        return {x: each for x, each in new.items() if each in settled and not _has_writer(x)}

    def version_of(self, path: Path) -> str | None:
        try:
            status = path.stat()
        except OSError:
            return None
        described = b"%b %d %d" % (os.fsencode(path), status.st_size, status.st_mtime_ns)
        return hashlib.sha256(described).hexdigest()[:32]

    def mark_taken(self, version: str) -> None:
        with self._journal.open("a") as journal:
            # The line break comes first, so that a line cut short by a crash spoils no other.
            journal.write(f"\n{version}")
            journal.flush()
            os.fsync(journal.fileno())
        self._taken.add(version)


def _has_writer(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere nothing tells."""
    if sys.platform != "linux":
        return False
    import fcntl

    with contextlib.suppress(OSError), path.open("rb") as file:
        # The default signal, for a writer that comes while the lease is held, would end us.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False
