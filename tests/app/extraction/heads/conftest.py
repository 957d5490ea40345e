import contextlib

import pytest

from app.extraction.heads.fitting import fit_heads
from inference.loading import EngineOptions, open_engine
from tests.app.extraction.heads.orders import ORDER, reviewed
from tests.inference.tiny import tiny_model


@pytest.fixture(scope="package")
def engine(tmp_path_factory):
    options = EngineOptions(model=str(tiny_model(tmp_path_factory.mktemp("tiny"))), threads=1)
    with contextlib.closing(open_engine(options)) as opened:
        yield opened


@pytest.fixture(scope="package")
def documents(engine):
    return [reviewed(engine, seed) for seed in range(30)]


@pytest.fixture(scope="package")
def fitted(documents):
    return fit_heads(ORDER, documents)
