import threading

from sqlalchemy import event

from app.api.routes import health
from ledger.database.connections import connect
from ledger.database.schema import migrate
from tests.app.api.conftest import Client, problem
from tests.e2e.conftest import eventually
from tests.harness import open_harness


def test_a_database_that_is_down_is_a_503_until_it_is_back(
    tmp_path, tiny, postgres_cluster, postgres_url
):
    migrate(database := connect(postgres_url))
    database.dispose()
    name = postgres_url.rpartition("/")[2]
    with (
        open_harness(tmp_path, tiny, postgres_url) as harness,
        Client(harness, with_engine=False) as client,
    ):
        postgres_cluster.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        ours = f"pg_stat_activity WHERE datname = '{name}'"
        postgres_cluster.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM {ours}")
        unready, refused = client.get("/readyz"), client.upload()
        assert problem(unready) == (503, "not_ready") and "127.0.0.1" not in unready.text
        assert problem(refused) == (503, "database_unavailable") and refused.headers["Retry-After"]
        assert client.get("/healthz").status_code == 200

        postgres_cluster.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert (client.get("/readyz").status_code, client.upload().status_code) == (200, 202)


def test_a_database_that_hangs_makes_the_server_unready_but_not_dead(client, monkeypatch):
    answering = threading.Event()
    event.listen(client.harness.ledger.database, "checkout", lambda *_: answering.wait())
    try:
        with monkeypatch.context() as patch:
            patch.setattr(health, "READY_SECONDS", 0.05)
            for _ in range(6):
                assert problem(client.get("/readyz")) == (503, "not_ready")
                assert client.get("/healthz").status_code == 200
    finally:
        answering.set()
    eventually(lambda: client.get("/readyz").status_code == 200)


def test_an_engine_that_has_stopped_makes_the_server_unready(harness):
    with Client(harness) as client:
        assert client.get("/readyz").status_code == 200
        harness.service.engine.close()
        assert problem(client.get("/readyz")) == (503, "not_ready")
        assert client.get("/healthz").status_code == 200
