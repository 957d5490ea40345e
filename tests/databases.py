"""A pytest plugin that gives each test a database of its own, on SQLite and on PostgreSQL."""

import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from ledger.database.connections import connect
from ledger.database.schema import migrate

START_SECONDS = 60


class Cluster:
    """A throwaway PostgreSQL server on loopback. It does not flush to disk."""

    def __init__(self, binaries, folder):
        self.binaries = binaries
        self.folder = folder
        self.data = folder / "data"
        self.password = secrets.token_hex(16)
        self._names = (f"test_{number}" for number in itertools.count())
        self.as_owner = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(folder, user.pw_uid, user.pw_gid)
            self.as_owner |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def url(self, database):
        return f"postgresql://onrecord:{self.password}@127.0.0.1:{self.port}/{database}"

    def create(self):
        password = self.folder / "password"
        password.write_text(self.password)
        password.chmod(0o644)
        options = "--username=onrecord --auth=password --encoding=UTF8 --locale=C --no-sync"
        command = [self.binaries / "initdb", *options.split(), f"--pwfile={password}", self.data]
        done = subprocess.run(command, capture_output=True, text=True, **self.as_owner)
        if done.returncode:
            pytest.fail(f"initdb failed: {done.stderr}")

    def start(self):
        import psycopg

        settings = [
            f"--port={self.port}",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=off",
            "--shared_buffers=32MB",
            "--max_connections=200",
        ]
        log = self.folder / "log"
        with log.open("a") as output:
            command = [self.binaries / "postgres", "-D", self.data, *settings]
            self._server = subprocess.Popen(command, stdout=output, stderr=output, **self.as_owner)
        deadline = time.monotonic() + START_SECONDS
        while self._server.poll() is None and time.monotonic() < deadline:
            try:
                return self.execute("SELECT 1")
            except psycopg.OperationalError:
                time.sleep(0.05)
        self.stop()
        pytest.fail(f"PostgreSQL did not start: {log.read_text()}")

    def stop(self, how=signal.SIGINT):
        """SIGQUIT stops it as a crash would, to be recovered at the next start."""
        self._server.send_signal(how)
        self._server.wait(START_SECONDS)

    def pids(self):
        if self._server.poll() is not None:
            return []
        pid = self._server.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self, template="template0"):
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield self.url(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


def find_binaries():
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = max(debian, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb"))
    return found and Path(found).resolve().parent


def migrated(url):
    engine = connect(url)
    migrate(engine)
    engine.dispose()


@pytest.fixture(scope="session")
def postgres_cluster():
    if not (binaries := find_binaries()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("PostgreSQL is not installed: no initdb in /usr/lib/postgresql or on PATH")
    # Not under pytest's own folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="onrecord-postgres-") as folder:
        cluster = Cluster(binaries, Path(folder))
        cluster.create()
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture(scope="session")
def postgres_template(postgres_cluster):
    postgres_cluster.execute("CREATE DATABASE migrated TEMPLATE template0")
    migrated(postgres_cluster.url("migrated"))
    return "migrated"


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "ledger.db"
    migrated(f"sqlite:///{path}")
    return path


@pytest.fixture
def postgres_url(postgres_cluster):
    """A fresh PostgreSQL database with no tables."""
    with postgres_cluster.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path_factory):
    """A fresh, migrated database of each kind."""
    if request.param == "sqlite":
        folder = tmp_path_factory.mktemp("database")
        yield f"sqlite:///{shutil.copy(request.getfixturevalue('sqlite_template'), folder)}"
    else:
        cluster = request.getfixturevalue("postgres_cluster")
        with cluster.database(request.getfixturevalue("postgres_template")) as url:
            yield url
