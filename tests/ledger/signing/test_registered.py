import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlalchemy import text

from app.settings import Settings
from app.wiring import open_service
from ledger.database.connections import write_transaction
from onrecord.errors import LedgerError


@pytest.fixture
def host(tmp_path, database_url):
    """A factory of services that share one database, each with a home of its own."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(
            open_service(Settings(home=tmp_path / name, database_url=database_url))
        )


def unregister_signer(service):
    with write_transaction(service.ledger.database) as connection:
        connection.execute(text("DELETE FROM signer"))


def test_of_hosts_that_start_together_one_becomes_the_signer(host):
    hosts = [host(name) for name in "abcd"]
    with ThreadPoolExecutor(4) as pool:
        signed = list(pool.map(lambda each: each.sign(), hosts))
    assert signed.count(True) == 1
    assert [bool(each.signer.existing_key()) for each in hosts] == signed


def test_an_empty_home_is_refused_proofs_until_it_has_the_key(host, tmp_path):
    first, second = host("first"), host("second")
    assert first.sign()
    first.signer.rotate("clerk")
    for ask in (second.signer.checkpoint, second.signer.verifier_key):
        with pytest.raises(LedgerError, match="whose key is not in"):
            ask()

    shutil.copytree(tmp_path / "first", tmp_path / "second", dirs_exist_ok=True)
    assert second.signer.checkpoint() == first.signer.checkpoint()


def test_a_restored_key_is_registered_and_a_replaced_one_is_refused(host):
    old = host("old")
    assert old.sign()
    unregister_signer(old)
    assert host("old").sign() and not host("new").sign()

    unregister_signer(old)
    assert host("new").sign()
    with pytest.raises(LedgerError, match="whose key is not in"):
        host("old").signer.checkpoint()
