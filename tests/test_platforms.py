"""What auditors run must not need POSIX. These tests hide what Windows lacks."""

import json
import subprocess
import sys
from pathlib import Path

RELEASE = Path(__file__).parent / "released" / "v1"

WITHOUT_POSIX = """
import os, select, signal, sys
for module in ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"):
    sys.modules[module] = None
for owner, names in {
    os: "fork getpriority getuid killpg nice register_at_fork sched_getaffinity setpriority",
    select: "epoll poll",
    signal: "SIGALRM SIGHUP SIGKILL alarm pthread_sigmask setitimer",
}.items():
    for name in names.split():
        vars(owner).pop(name, None)
"""


def run_without_posix(program, *arguments):
    command = [sys.executable, "-c", WITHOUT_POSIX + program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=RELEASE.parents[2])
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_bundle_is_verified():
    arguments = "verify", RELEASE / "bundle.zip", "--key", RELEASE / "key.txt", "--json"
    printed = run_without_posix("from onrecord.__main__ import main; main()", *arguments)
    assert json.loads(printed)["signatures_checked"]


def test_all_of_the_public_package_is_imported():
    names = run_without_posix("from onrecord import *; Client('http://host', 'key'); print(dir())")
    assert "trusted_keys" in names
