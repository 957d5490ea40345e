import pytest

from inference.loading import EngineOptions, open_engine
from tests.inference.tiny import tiny_model


@pytest.fixture(scope="package")
def engine(tmp_path_factory):
    """A model with random weights: whatever it gets right, the grammar made it get right."""
    model = tiny_model(tmp_path_factory.mktemp("tiny"))
    opened = open_engine(EngineOptions(model=str(model), threads=1))
    yield opened
    opened.close()
