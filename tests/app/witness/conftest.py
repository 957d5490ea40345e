import pytest

from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.witness.peers import Authority, answering, own_witness


@pytest.fixture
def log_key(harness):
    return harness.service.signer.verifier_key()


@pytest.fixture
def witness(log_key, tmp_path, monkeypatch):
    with own_witness(tmp_path / "w1.db", log_key) as peer:
        monkeypatch.setenv("ONRECORD_WITNESSES", peer.setting)
        yield peer


@pytest.fixture(scope="session")
def openssl_ts(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def authority(openssl_ts, monkeypatch):
    with answering(openssl_ts.reply) as url:
        monkeypatch.setenv("ONRECORD_TIMESTAMP_URLS", url)
        monkeypatch.setenv("ONRECORD_TIMESTAMP_ROOTS", str(openssl_ts.root))
        yield openssl_ts
