import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from inference.exact.numba import native
from inference.exact.packed_file import map_packed, write_packed
from inference.host import disk_cache
from inference.host.disk_cache import cached
from tests.inference.engine_calls import refused


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(write):
    return cached("things", "key", write, lambda path: path.read_bytes())


def test_concurrent_callers_write_an_entry_once_and_see_it_whole():
    writes = []

    def write_slowly(file):
        writes.append(file.write(b"first half"))
        file.flush()
        time.sleep(0.05)
        file.write(b", second half")

    with ThreadPoolExecutor(4) as threads:
        found = set(threads.map(entry, [write_slowly] * 4))
    assert (found, len(writes)) == ({b"first half, second half"}, 1)


def test_a_killed_writer_leaves_nothing_that_is_used_or_kept(cache):
    script = (
        "import os, pathlib; from inference.host.disk_cache import cached\n"
        "die = lambda file: (file.write(b'half'), file.flush(), os.kill(os.getpid(), 9))\n"
        "cached('things', 'key', die, pathlib.Path.read_bytes)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert entry(lambda file: file.write(b"whole")) == b"whole"
    assert not list(cache.rglob("*.partial"))


@pytest.mark.parametrize(
    ("kept", "resumed"), [(0, 9999), (5, 9999), (200, 9999), (-3, 9999), (40, 44)]
)
def test_packed_weights_that_were_cut_or_changed_are_written_again(cache, kept, resumed):
    def load():
        arrays = [("numbers", np.arange(100, dtype=np.float32))]
        return cached("w", "key", lambda f: write_packed(f, arrays), map_packed)

    load()
    [path] = (path for path in cache.rglob("w/*") if not path.suffix)
    content = path.read_bytes()
    path.write_bytes(content[:kept] + (content[resumed:] and bytes(4) + content[resumed:]))
    assert load()["numbers"].tolist() == list(range(100))


def test_a_cache_folder_that_cannot_be_made_is_done_without(cache):
    cache.write_text("a file is in the way")
    assert entry(lambda file: file.write(b"kept for now")) == b"kept for now"


def test_what_the_compiler_prints_stays_out_of_the_code(monkeypatch):
    def prints_a_banner(command, **_):
        Path(command[-1]).write_bytes(b"code")
        return subprocess.CompletedProcess(command, 0, b"Welcome!", b"")

    monkeypatch.setattr(subprocess, "run", prints_a_banner)
    assert cached("k", "key", partial(native._compile, "bfloat16"), native._read_checked) == b"code"


def test_a_full_disk_is_reported():
    def write(file):
        raise OSError(28, "No space left on device")

    with refused("cache_unavailable", "No space left.*XDG_CACHE_HOME"):
        entry(write)


def test_an_edit_to_anything_that_the_compiler_reads_makes_a_new_build(tmp_path, monkeypatch):
    script = "import sys, inference.exact.numba.kernels.compiler; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    copy = shutil.copytree(native.PACKAGE.parents[1], tmp_path / "inference")
    monkeypatch.setattr(native, "PACKAGE", copy / "exact/numba")
    ours = [name for name in loaded if name.startswith("inference.")]
    ours = [name for name in ours if not (tmp_path / name.replace(".", "/")).is_dir()]

    keys = {native._build_key()}
    for name in ours:
        path = tmp_path / f"{name.replace('.', '/')}.py"
        path.write_text(path.read_text() + "# edited\n")
        keys.add(native._build_key())
    assert len(keys) == len(ours) + 1 > 8


def test_writing_an_entry_prunes_old_ones_and_those_over_the_limit(cache, monkeypatch):
    def use(key):
        return cached("things", key, lambda file: file.write(key.encode() * 100), Path.read_bytes)

    def pass_days(days):
        for path in cache.rglob("*"):
            os.utime(path, (then := path.stat().st_mtime - days * 86_400, then))

    def kept():
        entries = (path for path in cache.glob("onrecord/things/*") if not path.suffix)
        return "".join(sorted(path.read_text()[0] for path in entries))

    use("a"), use("b")
    (foreign := cache / "onrecord/things/notes.txt").write_text("mine")
    (abandoned := cache / f"onrecord/things/{'0' * 32}.partial").write_text("half")
    pass_days(20), use("b"), pass_days(20), use("c")
    assert kept() == "bc" and foreign.exists() and not abandoned.exists()

    monkeypatch.setattr(disk_cache, "MAX_BYTES", 150)
    pass_days(1), use("d")
    assert kept() == "cd"
    use("c"), use("e")
    assert kept() == "cde"
