"""The runbook's commands as they are printed, and the compose file's as local processes."""

import os
import re
import shutil
import subprocess
from copy import copy
from pathlib import Path

import psycopg
import pytest
from ruamel.yaml import YAML

from app.audit.verify.integrity import verify_ledger
from app.records.catalog.principals import authenticate, create_key
from ledger.database.postgresql import IDLE_TRANSACTION_SECONDS
from projections.rebuild import rebuild
from tests.e2e.conftest import COMMAND, PATIENCE_SECONDS, eventually, none_pending
from tests.e2e.conftest import installed as installed
from tests.harness import TEXT, open_harness

ROOT = Path(__file__).parents[2]
SERVICES = YAML(typ="safe").load(ROOT / "ops" / "compose.yaml")["services"]
ROLES = ("owner", "service", "reader")

FORBIDDEN = """
    UPDATE events SET time = ''
    DELETE FROM events
    TRUNCATE events
    DROP TABLE events CASCADE
    UPDATE parts SET content = ''
    TRUNCATE parts
    DELETE FROM head
    UPDATE tree SET hash = ''
    DELETE FROM tree
    DELETE FROM signer
    UPDATE ledger_revision SET version_num = '0'
    DROP TRIGGER events_guard_update ON events
    ALTER TABLE parts DISABLE TRIGGER parts_guard_delete
    DROP FUNCTION parts_guard_delete CASCADE
    CREATE TRIGGER mine BEFORE INSERT ON events EXECUTE FUNCTION events_guard_update()
    SET session_replication_role = replica
    SET ROLE onrecord_owner
    CREATE TABLE mine (x int)
    CREATE TEMPORARY TABLE events (x int)
    CREATE SCHEMA mine
""".strip().splitlines()


class Site:
    """An empty PostgreSQL server, and an operator's shell."""

    def __init__(self, cluster, installed):
        self.cluster, self.installed = cluster, installed
        self.passwords = {f"{role.upper()}_PASSWORD": f"{role}{cluster.password}" for role in ROLES}
        self.home = Path(installed.env["ONRECORD_HOME"])
        (installed.folder / "ops").symlink_to(ROOT / "ops")

    def url(self, role):
        password = self.passwords[f"{role.upper()}_PASSWORD"]
        return f"postgresql://onrecord_{role}:{password}@127.0.0.1:{self.cluster.port}/onrecord"

    def shell(self, *command, **env):
        path = f"{COMMAND.parent}:{self.cluster.binaries}:{os.environ['PATH']}"
        done = subprocess.run(
            command,
            cwd=self.installed.folder,
            env=self.installed.env | self.passwords | env | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def follow(self, heading):
        """Runs the first block of commands under a heading of the runbook."""
        runbook = (ROOT / "docs" / "operations.md").read_text()
        script = re.search(rf"# {heading}\n.*?```sh\n(.*?)```", runbook, re.DOTALL)[1]
        urls = {f"{role.upper()}_URL": self.url(role) for role in ROLES}
        return self.shell("sh", "-euc", script, SUPERUSER_URL=self.cluster.url("postgres"), **urls)

    def environment(self, service):
        """Returns a compose service's environment, pointed at this server."""
        found = {"PGPORT": str(self.cluster.port)}
        for name, value in SERVICES[service]["environment"].items():
            filled = re.sub(r"\$\{(\w+):\?\}", lambda match: self.passwords[match[1]], value)
            found[name] = re.sub(r"\bdatabase\b", "127.0.0.1", filled)
        has_key = any(volume.startswith("home:") for volume in SERVICES[service]["volumes"])
        return found | {"ONRECORD_HOME": str(self.home if has_key else self.home.parent / service)}

    def wipe(self):
        self.cluster.execute("DROP DATABASE IF EXISTS onrecord WITH (FORCE)")
        for role in ROLES:
            self.cluster.execute(f"DROP ROLE IF EXISTS onrecord_{role}")

    def refuses(self, role, statement, error=psycopg.errors.InsufficientPrivilege):
        with psycopg.connect(self.url(role)) as connection, pytest.raises(error):
            connection.execute(statement)

    def assert_guarded(self):
        with psycopg.connect(self.url("service")) as connection:
            [limit] = connection.execute("SHOW idle_in_transaction_session_timeout").fetchone()
        assert limit == f"{IDLE_TRANSACTION_SECONDS}s"
        for statement in FORBIDDEN:
            self.refuses("service", statement)
        for statement in ("UPDATE head SET size = 0", "DELETE FROM api_keys", "DELETE FROM parts"):
            self.refuses("reader", statement)
        self.refuses("service", "DELETE FROM parts", psycopg.IntegrityError)
        for statement in ("UPDATE events SET time = ''", "DELETE FROM events", "TRUNCATE parts"):
            replica = "SET session_replication_role = replica"
            superuser = psycopg.connect(self.cluster.url("onrecord"))
            with superuser, pytest.raises(psycopg.IntegrityError):
                superuser.execute(f"{replica}; {statement}")


@pytest.fixture
def site(postgres_cluster, installed):
    site = Site(postgres_cluster, installed)
    yield site
    site.wipe()


def record(harness):
    signer = harness.service.signer
    return (
        signer.receipt(3),
        verify_ledger(harness.ledger, signer),
        rebuild(harness.ledger, check=True),
    )


def test_the_compose_services_work_under_their_roles(site, installed):
    site.shell("psql", "--file=ops/roles.sql", site.cluster.url("postgres"))
    installed.run(*SERVICES["migrate"]["command"], **site.environment("migrate"))
    installed.run("workspaces", "create", "acme", **site.environment("migrate"))
    grant = [word.replace("=/", "=ops/") for word in SERVICES["grant"]["command"]]
    site.shell(*grant, **site.environment("grant"))

    working = copy(installed)
    working.env = installed.env | site.environment("worker")
    installed.env |= site.environment("api")
    serve, *options = (word.replace("0.0.0.0", "127.0.0.1") for word in SERVICES["api"]["command"])
    assert serve == "serve"
    with (
        working.process(*SERVICES["worker"]["command"]) as worker,
        installed.server(*options) as (_, client),
    ):
        python, *check = SERVICES["api"]["healthcheck"]["test"][1:]
        site.shell(python, *(word.replace("8000", str(client.base_url.port)) for word in check))
        client.post("/v1/extractors", content=(installed.folder / "bill.yaml").read_bytes())
        first, second = (
            client.post(
                "/v1/documents?extractor=bill",
                content=TEXT * n,
                headers={"Idempotency-Key": str(n)},
            ).json()["document_id"]
            for n in (1, 2)
        )
        eventually(lambda: worker.poll() is not None or none_pending(client))
        assert client.get(f"/v1/documents/{second}/explanation").json()["extractions"][0]["calls"]
        installed.run("erase", first, "--reason", "On request.", "--yes")
    assert worker.returncode == 0 and "privilege" not in worker.log.read_text()
    assert not list(Path(working.env["ONRECORD_HOME"]).rglob("signing.key"))

    with psycopg.connect(site.url("service")) as connection:
        connection.execute("DELETE FROM conclusions")
    assert installed.json("rebuild")[0]["num_drifted"] == 2
    assert "Only the owner" in installed.run("scrub", status=1).stderr
    installed.run("scrub", **site.environment("migrate"))
    [verified] = installed.json("verify", ONRECORD_DATABASE_URL=site.url("reader"))
    assert verified["erased_parts"] and verified["signatures_checked"]
    as_reader = {"ONRECORD_DATABASE_URL": site.url("reader")}
    assert "not on record" in installed.run("explain", second, **as_reader).stderr
    assert second in installed.run("reads", "list", "--json", **as_reader).stdout
    installed.run("pack", "--since=2000-01-01", "--sample=1", "--seed=s", "-oq.zip", **as_reader)
    installed.run("keys", "create", "--role", "admin", ONRECORD_WORKSPACE="acme")
    site.refuses("service", "DELETE FROM onrecord_acme.events")
    site.assert_guarded()


def test_compose_publishes_on_loopback_and_only_migration_knows_the_owner():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    knowing = {name for name, service in SERVICES.items() if "OWNER" in str(service["environment"])}
    assert knowing == {"database", "migrate", "grant"}


def test_compose_spools_uploads_on_disk():
    api = SERVICES["api"]
    assert not api["tmpfs"] and any(volume.endswith(":/tmp") for volume in api["volumes"])


def test_a_ledger_moves_to_postgresql_and_survives_a_dump_and_restore(site, installed, tiny):
    with open_harness(site.home, tiny) as harness:
        harness.correct(harness.extract(), total="10.00")
        harness.erase(harness.extract(f"{TEXT}Thank you\n"))
        pending = harness.send(f"{TEXT}Come again\n")
        key = create_key(harness.ledger, "writer", None, actor=harness.actor).key
        before = record(harness)
        (installed.folder / "newest.txt").write_text(harness.service.signer.checkpoint())

    site.follow("Roles")
    assert "verified" in site.follow("Move to PostgreSQL").splitlines()[-1]
    site.follow("Dump PostgreSQL")
    site.wipe()
    shutil.rmtree(site.home)
    assert "Verified" in site.follow("Restore a PostgreSQL dump")

    site.assert_guarded()
    with open_harness(site.home, tiny, site.url("service")) as harness:
        assert record(harness) == before
        assert authenticate(harness.ledger, key).role == "writer"
        installed.env["ONRECORD_DATABASE_URL"] = site.url("service")
        with installed.process("worker"):
            eventually(lambda: harness.conclusion(pending.document_id).status != "pending")
        harness.assert_consistent()
