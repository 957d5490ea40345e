import hashlib
import io
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import tarfile
import threading
import tracemalloc
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from ledger.database import tables
from ledger.database.connections import connect
from ledger.database.schema import migrate
from ledger.maintenance import archive, backup, transfer
from ledger.maintenance.backup import back_up, restore
from ledger.signing.keystore import Keystore
from ledger.signing.signer import CheckpointSigner
from ledger.store.ledger import Ledger
from ledger.verify.verifier import verify
from onrecord.errors import Code, LedgerError
from tests.ledger.facts import ACTOR, answer, drop_triggers, erase, pad, receive, rows, run

MARKER = b"zyzzyvaquokka"
# Restores, and dies as soon as the named step has first returned.
KILLED = """
import os, pathlib, pkgutil, signal, sys
from unittest.mock import patch
from ledger.maintenance import backup

after, path, url, keys = sys.argv[1:]
step = pkgutil.resolve_name(f"ledger.maintenance.backup:{after}")

def fatal(*arguments):
    step(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

with patch(f"ledger.maintenance.backup.{after}", fatal):
    backup.restore(pathlib.Path(path), url, pathlib.Path(keys))
"""


class Home:
    def __init__(self, folder):
        self.folder, self.keys = folder, folder / "keys"
        self.url = f"sqlite:///{folder / 'ledger.db'}"

    def open(self):
        self.ledger = Ledger(connect(self.url))
        migrate(self.ledger.database)
        self.signer = CheckpointSigner(self.ledger, self.keys)
        return self

    def restore(self, path, **options):
        return restore(path, self.url, self.keys, **options)

    @property
    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return {path.name for path in found} - {"signer.lock"}


@pytest.fixture
def old(tmp_path):
    home = Home(tmp_path / "old").open()
    receive(home.ledger, "a", MARKER * 1000)
    receive(home.ledger, "b", bytes(range(256)))
    answer(home.ledger, "b", "x")
    home.signer.rotate(ACTOR)
    pad(home.ledger, 40)
    erase(home.ledger, "a")
    run(home.ledger, "INSERT INTO api_keys VALUES ('hash', 'key_1', 'admin', NULL)")
    run(home.ledger, "INSERT INTO reads VALUES (0, 'then', 'key_1', 'api', 'get_file', '', '')")
    run(home.ledger, "INSERT INTO attestations VALUES ('w', 3, 'w', 'then', 'note', NULL)")
    run(home.ledger, "INSERT INTO attesters VALUES ('w', 'then', NULL)")
    run(home.ledger, "INSERT INTO idempotency VALUES ('hash', 'b', 'x')")
    run(home.ledger, "INSERT INTO cursors VALUES ('hook', 7, '', 0, NULL)")
    yield home
    home.ledger.database.dispose()


@pytest.fixture
def new(tmp_path):
    return Home(tmp_path / "new")


@pytest.fixture
def saved(old, tmp_path):
    back_up(old.ledger, old.keys, tmp_path / "backup.tar")
    return tmp_path / "backup.tar"


@contextmanager
def refused(code, words=None):
    with pytest.raises(LedgerError, match=words) as caught:
        yield
    assert caught.value.code == code


def everything(ledger):
    # Leases and sessions are taken anew, and a restored ledger is verified anew.
    kept = set(tables.metadata.sorted_tables) - {
        tables.leases,
        tables.sessions,
        tables.verifications,
        tables.workspaces,  # A backup is of one, and lists no others.
    }
    return {table.name: sorted(map(tuple, rows(ledger, select(table)))) for table in kept}


def repack(path, change):
    """Alters the files, and mends the manifest unless that is what changed."""
    with tarfile.open(path) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar}
    del files["manifest.txt"]
    change(files)
    sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
    with tarfile.open(path, "w") as tar:
        for name, data in {
            "manifest.txt": f"# onrecord backup v1\n{sums}".encode(),
            **files,
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def test_every_row_and_proof_is_restored_into_either_database(
    old, saved, new, database_url, ledger
):
    run(ledger, "INSERT INTO cursors VALUES ('hook', -1, '', 0, NULL)")
    done = restore(saved, database_url, new.keys)

    assert everything(ledger) == everything(old.ledger) and all(everything(ledger).values())
    signer = CheckpointSigner(ledger, new.keys)
    assert signer.receipt(1) == old.signer.receipt(1)
    assert (done.events, done.key) == (old.ledger.size(), old.signer.verifier_key())
    with pytest.raises(IntegrityError):
        run(ledger, "DELETE FROM events")
    receive(ledger, "c")
    verify(ledger, checkpoints=[old.signer.last(), signer.checkpoint()], key=done.key)


def test_a_backup_is_a_private_tar_of_a_home_without_erased_bytes(old, saved, new):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert MARKER not in saved.read_bytes()
    assert {path.name for path in saved.parent.iterdir()} == {"old", "backup.tar"}
    assert not list(old.folder.glob("staging-*"))

    new.folder.mkdir()
    unpack = f"tar -xf {saved} && sha256sum --strict -c manifest.txt"
    subprocess.run(unpack, shell=True, cwd=new.folder, check=True)
    assert new.open().signer.checkpoint() == old.signer.last()


def test_a_backup_beside_appends_is_a_signed_prefix(old, new, tmp_path):
    stop = threading.Event()

    def append():
        while not stop.is_set():
            receive(old.ledger, f"d{old.ledger.size()}")
            old.signer.checkpoint()

    writer = threading.Thread(target=append)
    writer.start()
    try:
        done = back_up(old.ledger, old.keys, tmp_path / "live.tar")
    finally:
        stop.set()
        writer.join()
    assert new.restore(tmp_path / "live.tar") == done
    signed = (new.keys / "checkpoint").read_text()
    assert signed.splitlines()[1] == str(done.events)
    assert verify(old.ledger, checkpoints=[signed], key=done.key).events > done.events


def test_a_rotation_during_the_copy_is_in_the_backup(old, new, tmp_path, monkeypatch):
    copying, rotations = backup.autocommit_connection, []

    def rotate_first(database):
        if not rotations:
            rotations.append(old.signer.rotate(ACTOR))
        return copying(database)

    monkeypatch.setattr(backup, "autocommit_connection", rotate_first)
    back_up(old.ledger, old.keys, tmp_path / "backup.tar")
    assert [new.restore(tmp_path / "backup.tar").key] == rotations


@pytest.mark.parametrize("has_links", [True, False])
def test_no_backup_is_overwritten(old, saved, monkeypatch, has_links):
    def no_links(*_):
        raise PermissionError

    before = saved.read_bytes()
    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    with refused("already_exists"):
        back_up(old.ledger, old.keys, saved)
    with refused("already_exists"):  # As when the name is taken while the copy is being made.
        archive.pack(old.folder, saved)
    assert saved.read_bytes() == before
    assert back_up(old.ledger, old.keys, saved.with_name("other.tar")).events


@pytest.mark.parametrize("name", ["missing/backup.tar", "old/ledger.db/backup.tar"])
def test_a_backup_needs_a_folder(old, tmp_path, name):
    with refused("unwritable"):
        back_up(old.ledger, old.keys, tmp_path / name)


def test_a_damaged_ledger_makes_no_backup(old, tmp_path):
    drop_triggers(old.ledger)
    run(old.ledger, "UPDATE parts SET content = x'00' WHERE position = 1")
    with refused("verification_failed", "Event 1"):
        back_up(old.ledger, old.keys, tmp_path / "backup.tar")
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


def test_no_ledger_or_signer_is_overwritten(old, saved, new):
    with refused("already_exists", "holds a ledger"):
        old.restore(saved)
    key = new.open().signer.verifier_key()
    with refused("already_exists", "another signer"):
        new.restore(saved)
    assert (new.ledger.size(), new.signer.verifier_key()) == (0, key)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_an_empty_database_with_another_signer_is_refused(saved, new, database_url, ledger):
    run(ledger, "INSERT INTO signer VALUES (1, 'onrecord/other')")
    with refused("already_exists", "onrecord/other"):
        restore(saved, database_url, new.keys)
    assert not ledger.size() and not new.files


def test_a_backup_cut_or_changed_anywhere_is_refused_and_leaves_nothing(saved, new):
    whole = saved.read_bytes()
    with tarfile.open(saved) as tar:
        places = [
            place
            for member in tar
            for place in (member.offset, member.offset + 130, member.offset_data + member.size - 2)
        ]
    for place in places:
        for bad in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            saved.write_bytes(bad)
            with refused("invalid_backup"):
                new.restore(saved)
    assert not new.files


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"manifest.txt": b"# onrecord backup v2\n"}, "ledger_too_new"),
        ({"manifest.txt": b"Packing list\n"}, "invalid_backup"),
        ({"../escaped": b""}, "invalid_backup"),
        ({"ledger.db": b""}, "invalid_backup"),
        ({"ledger.db": b"No database. " * 100}, "invalid_backup"),
        ({"keys/signing.key": b"No key."}, "invalid_backup"),
    ],
)
def test_a_foreign_or_newer_backup_is_refused(saved, new, files, code):
    repack(saved, lambda found: found.update(files))
    with refused(code):
        new.restore(saved)
    assert not new.files


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("UPDATE ledger_revision SET version_num = '9999'", "ledger_too_new"),
        ("DROP TRIGGER parts_guard_delete; DELETE FROM parts WHERE position = 1", "invalid_backup"),
    ],
)
def test_the_ledger_inside_is_checked_as_well(saved, new, tmp_path, statement, code):
    def change(files):
        (path := tmp_path / "changed.db").write_bytes(files["ledger.db"])
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)
        files["ledger.db"] = path.read_bytes()

    repack(saved, change)
    with refused(code):
        new.restore(saved)
    assert not new.files


def test_a_key_that_signed_later_events_is_not_restored(old, saved, new):
    receive(old.ledger, "c")
    later = old.signer.checkpoint()
    with refused("backup_behind"):
        new.restore(saved, checkpoints=[later])
    with refused("backup_behind"):
        restore(saved, new.url, old.keys)
    with refused("already_exists", "another signer"):
        restore(saved, new.url, old.keys, new_signer=True)
    assert not new.files and old.signer.last() == later

    done = new.restore(saved, checkpoints=[later], new_signer=True)
    assert done.events == old.ledger.size() - 1
    assert done.key.partition("+")[0] != later.splitlines()[0]


def test_another_ledgers_checkpoint_is_refused(saved, new, tmp_path):
    other = Home(tmp_path / "other").open()
    pad(other.ledger, 3)
    with refused("verification_failed"):
        new.restore(saved, checkpoints=[other.signer.checkpoint()], new_signer=True)


def test_a_restore_that_fails_at_the_end_adds_nothing_and_can_be_repeated(
    old, saved, new, database_url, ledger, monkeypatch
):
    write, empty = Keystore.write, everything(ledger)

    def write_but_the_key(keys, name, text):
        if name == "signing.key":
            raise LedgerError(Code.KEYS_UNAVAILABLE, "No space left on device.")
        write(keys, name, text)

    with monkeypatch.context() as patch, refused("keys_unavailable"):
        patch.setattr(Keystore, "write", write_but_the_key)
        restore(saved, database_url, new.keys)
    assert everything(ledger) == empty
    with refused("key_missing"):
        CheckpointSigner(ledger, new.keys).checkpoint()
    assert restore(saved, database_url, new.keys).events == old.ledger.size()


@pytest.mark.parametrize("after", ["transfer", "Keystore.write", "_write_key_files", "restore"])
def test_a_restore_that_is_killed_is_done_or_can_be_repeated(old, saved, new, after):
    killed = subprocess.run([sys.executable, "-c", KILLED, after, saved, new.url, new.keys])
    assert killed.returncode == -signal.SIGKILL
    if after == "restore":
        with refused("already_exists"):
            new.restore(saved)
    else:
        new.restore(saved)
    assert everything(new.open().ledger) == everything(old.ledger)
    assert new.signer.checkpoint() == old.signer.checkpoint()


def test_rows_move_in_batches_of_bounded_size(old, new, database_url, tmp_path, monkeypatch):
    for number in range(80):
        receive(old.ledger, f"d{number}", os.urandom(2**18))
    back_up(old.ledger, old.keys, tmp_path / "large.tar")
    monkeypatch.setattr(transfer, "_BATCH_BYTES", 2**19)
    tracemalloc.start()
    try:
        restore(tmp_path / "large.tar", database_url, new.keys)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
