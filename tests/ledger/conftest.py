import pytest

from ledger.database.connections import connect
from ledger.store.ledger import Ledger


@pytest.fixture
def engine(database_url):
    engine = connect(database_url)
    yield engine
    engine.dispose()


@pytest.fixture
def ledger(engine):
    return Ledger(engine)


@pytest.fixture
def rival(database_url):
    """The same ledger as another process has it: nothing is shared but the database."""
    engine = connect(database_url)
    yield Ledger(engine)
    engine.dispose()
