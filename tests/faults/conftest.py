import pytest

from tests.faults.deployment import open_deployment


@pytest.fixture
def deployment(tmp_path, tiny, database_url):
    with open_deployment(tmp_path, tiny, database_url) as opened:
        yield opened


@pytest.fixture
def gate(tmp_path):
    (path := tmp_path / "gate").touch()
    return path
