import shutil

import pytest

from tests.app.records.training.orders import fill, train
from tests.harness import open_harness


@pytest.fixture(scope="package")
def trained_home(tmp_path_factory, tiny):
    home = tmp_path_factory.mktemp("trained") / "home"
    with open_harness(home, tiny) as harness:
        fill(harness)
        train(harness)
    return home


@pytest.fixture
def harness(tmp_path, tiny, trained_home):
    """A copy of a ledger whose head has learned from twelve orders."""
    with open_harness(shutil.copytree(trained_home, tmp_path / "home"), tiny) as opened:
        yield opened
