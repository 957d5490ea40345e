"""Runs a PostgreSQL server for the benchmark: on loopback, durable, and kept between runs."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import make_url

# Modest for a server. The defaults suit a laptop, and would checkpoint every few seconds.
SETTINGS = "--shared_buffers=1GB --max_wal_size=4GB"


def find_binaries() -> Path | None:
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = max(debian, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return Path(found).resolve().parent if found else None


@contextmanager
def running(binaries: Path, folder: Path) -> Iterator[str]:
    """Yields its URL. Under root it runs as `nobody`, who must be able to reach `folder`."""
    folder.mkdir(mode=0o700, exist_ok=True)
    data, password = folder / "data", folder / "password"
    as_owner: dict[str, Any] = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
    if os.geteuid() == 0:
        user = pwd.getpwnam("nobody")
        os.chown(folder, user.pw_uid, user.pw_gid)
        as_owner |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    if not data.exists():
        password.write_text(secrets.token_hex(16))
        options = ["--username=onrecord", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        subprocess.run([binaries / "initdb", *options, f"--pwfile={password}", data], **as_owner)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    where = f"--port={port} --listen_addresses=127.0.0.1 --unix_socket_directories="
    control = [str(binaries / "pg_ctl"), "--timeout=600", f"--pgdata={data}"]
    subprocess.run([*control, "start", "--log=log", "-o", f"{where} {SETTINGS}"], **as_owner)
    try:
        yield f"postgresql://onrecord:{password.read_text()}@127.0.0.1:{port}/postgres"
    finally:
        subprocess.run([*control, "stop"], **as_owner)


def ensure_database(server_url: str, name: str) -> str:
    """Returns the URL of the named database, and creates it if it is missing."""
    with psycopg.connect(server_url, autocommit=True) as server:
        if not server.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
            server.execute(f"CREATE DATABASE {name}")
    return make_url(server_url).set(database=name).render_as_string(hide_password=False)
