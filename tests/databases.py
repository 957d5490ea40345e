"""A pytest plugin that gives each test a database of its own, on SQLite and on PostgreSQL.

A test marked `pooled` also runs through PgBouncer in transaction mode.
"""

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
# Round robin, so that one client's transactions meet different sessions even without load.
PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 8
max_client_conn = 500
server_round_robin = 1
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def give_up(why):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)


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
        self.port = free_port()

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
        give_up("PostgreSQL is not installed: no initdb in /usr/lib/postgresql or on PATH")
    # Not under pytest's own folder, which the server's user may not enter.
    with tempfile.TemporaryDirectory(prefix="onrecord-postgres-") as folder:
        cluster = Cluster(binaries, Path(folder))
        cluster.create()
        cluster.start()
        yield cluster
        cluster.stop()


@pytest.fixture(scope="session")
def pgbouncer(postgres_cluster):
    """Gives the function that turns a URL of the cluster into one through PgBouncer."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        give_up("PgBouncer is not installed")
    cluster, port = postgres_cluster, free_port()
    (cluster.folder / "users").write_text(f'"onrecord" "{cluster.password}"\n')
    (cluster.folder / "pgbouncer.ini").write_text(PGBOUNCER.format(cluster.port, port))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "--quiet", "pgbouncer.ini"], **cluster.as_owner) as pooler:
        try:
            while not is_listening():
                assert pooler.poll() is None, "PgBouncer did not start"
                time.sleep(0.02)
            yield lambda url: url.replace(f":{cluster.port}/", f":{port}/")
        finally:
            pooler.kill()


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


def pytest_configure(config):
    config.addinivalue_line("markers", "pooled: also runs through PgBouncer")


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    is_chosen = any("database_url" in mark.args[0] for mark in marks)
    if "database_url" in metafunc.fixturenames and not is_chosen:
        pooled = ["pgbouncer"] if metafunc.definition.get_closest_marker("pooled") else []
        metafunc.parametrize("database_url", ["sqlite", "postgresql", *pooled], indirect=True)


@pytest.fixture
def database_url(request, tmp_path_factory):
    """A fresh, migrated database of each kind."""
    if request.param == "sqlite":
        folder = tmp_path_factory.mktemp("database")
        yield f"sqlite:///{shutil.copy(request.getfixturevalue('sqlite_template'), folder)}"
    else:
        cluster = request.getfixturevalue("postgres_cluster")
        with cluster.database(request.getfixturevalue("postgres_template")) as url:
            yield request.getfixturevalue("pgbouncer")(url) if request.param == "pgbouncer" else url
