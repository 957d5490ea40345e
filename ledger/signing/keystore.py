"""The folder of the signing key and last checkpoint. Writes are atomic, under one file lock."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from onrecord.errors import Code, LedgerError
from onrecord.proofs.notes import NoteError, SigningKey

KEY = "signing.key"
NEXT_KEY = "signing.key.next"
CHECKPOINT = "checkpoint"
_LOCK = "signer.lock"


class Keystore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Excludes other threads and processes. The kernel releases it when its holder dies."""
        with ExitStack() as stack:
            with self._os_errors():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                lock = FileLock(self.folder / _LOCK, mode=0o600)
                stack.enter_context(lock.acquire(poll_interval=0.002))
            yield

    def read(self, name: str) -> str | None:
        with self._os_errors():
            try:
                return (self.folder / name).read_bytes().decode(errors="replace")
            except FileNotFoundError:
                return None

    def read_key(self, name: str) -> SigningKey | None:
        text = self.read(name)
        try:
            return None if text is None else SigningKey.from_text(text)
        except NoteError as error:
            raise self.damaged(name, error) from None

    def write(self, name: str, text: str) -> None:
        temp = f"{name}.tmp"
        with (
            self._os_errors(),
            open(self.folder / temp, "wb", opener=open_private) as file,
        ):
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        self.move(temp, name)

    def move(self, source: str, target: str) -> None:
        with self._os_errors():
            (self.folder / source).replace(self.folder / target)
            sync_folder(self.folder)

    def damaged(self, name: str, cause: LedgerError) -> LedgerError:
        detail = f"{self.folder / name} is damaged. {cause.detail} Restore it from a backup."
        return LedgerError(Code.DAMAGED, detail)

    @contextmanager
    def _os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            detail = f"Cannot use {self.folder}: {error.strerror}. Check its permissions and disk."
            raise LedgerError(Code.KEYS_UNAVAILABLE, detail) from None


def open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    """A file's new name is durable only once its folder is. Windows cannot open a folder."""
    if os.name != "posix":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
