import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import open_harness
from tests.inference.tiny import tiny_model

pytest_plugins = ["tests.databases"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_settings():
    """No test may reach the ledger of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("ONRECORD_") and name != "ONRECORD_TEST_DATA":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def test_data():
    """The folder of public corpora and test vectors, which are not part of the repository."""
    if not (folder := os.environ.get("ONRECORD_TEST_DATA")):
        pytest.skip("set ONRECORD_TEST_DATA to the folder of public test data")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def harness(tmp_path, tiny):
    with open_harness(tmp_path / "home", tiny) as opened:
        yield opened


@pytest.fixture
def any_harness(tmp_path, tiny, database_url):
    """A harness on each kind of database."""
    with open_harness(tmp_path / "home", tiny, database_url) as opened:
        yield opened
