import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.database.connections import read_transaction
from ops.scale.__main__ import main
from ops.scale.generator import DocumentGenerator
from ops.scale.peer import MAX_WRITERS, open_peer
from ops.scale.serving import _searches
from tests.harness import TEXT


def test_copies_are_whole_documents_that_share_only_the_template(harness):
    original = harness.extract(reference="A-1")
    generator = DocumentGenerator(harness.ledger)
    for transactions in generator.documents(2):
        assert [len(each.events) for each in transactions] == [3, 1, 1]
        for transaction in transactions:
            transaction.append_to(harness.ledger)

    harness.assert_consistent()
    ids = [each for each in harness.ledger.subjects() if each.startswith("doc_")]
    explained = [harness.explain(each) for each in ids]
    assert len({each.document.reference for each in explained}) == 3
    assert {each.document.duplicate_of for each in explained} == {None}
    prompts = {each.extractions[0].calls[0].prompt for each in explained}
    assert prompts == {harness.explain(original).extractions[0].calls[0].prompt}


def test_the_peer_has_the_same_sqlite_settings_under_every_writer(harness, tmp_path):
    harness.extract()
    with (
        open_peer(f"sqlite:///{tmp_path}/peer.db") as peer,
        ThreadPoolExecutor(MAX_WRITERS) as pool,
    ):
        list(
            pool.map(
                lambda copy: peer.append(*copy), DocumentGenerator(harness.ledger).documents(64)
            )
        )
        [theirs] = peer._recorder.datastore.pool._pool
        with (
            read_transaction(harness.ledger.database) as ours,
            theirs.transaction(commit=False) as cursor,
        ):
            for name in ("journal_mode", "synchronous", "cache_size", "wal_autocheckpoint"):
                cursor.execute(f"PRAGMA {name}")
                assert cursor.fetchone()[0] == ours.exec_driver_sql(f"PRAGMA {name}").scalar()


def test_a_common_value_is_one_that_was_found_and_its_page_starts_at_the_document():
    fields = {"shop": {"value": None}, "date": {"value": "2031-03-04"}, "total": {"value": "9.00"}}
    conclusions = [{"status": "accepted", "fields": fields}]
    searches = _searches(
        {"reference": "A-1", "received_at": "2031-03-05", "conclusions": conclusions}
    )
    assert {"value": "date=2031-03-04", "since": "2031-03-05"} in searches.values()


@pytest.fixture
def benchmark(harness, tiny, tmp_path, monkeypatch, capsys):
    """Runs it on copies of one dictated extraction, and gives the result in each row."""

    def run(*options):
        common = [receipts, f"--folder={tmp_path}", "--events=200", "--samples=2"]
        monkeypatch.setattr(sys, "argv", ["scale", *map(str, common), *options])
        main()
        rows = (line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line)
        return {name.strip(): result.strip() for name, result in rows}

    harness.extract()
    (tmp_path / "originals").symlink_to(harness.service.settings.home)
    (receipts := tmp_path / "receipts.jsonl").write_text(json.dumps({"text": TEXT}))
    monkeypatch.setenv("ONRECORD_MODEL", str(tiny))
    return run


def test_the_benchmark_gives_every_figure_on_sqlite(benchmark):
    results = benchmark("--databases=sqlite")
    assert sum(result.endswith("events/s") for result in results.values()) == 4
    assert sum(" ms" in result for name, result in results.items() if "p95" in name) == 8
    assert results["events"] == "500 million"


def test_the_benchmark_takes_a_postgresql_server(benchmark, postgres_url):
    where = "--databases=postgresql", f"--postgresql={postgres_url}"
    results = benchmark(*where, "--only", "size", "appends")
    payload, whole = (float(r.removesuffix(" kB")) for r in results.values() if r.endswith("kB"))
    assert 1 < payload < whole
    assert "appends, 8 writers, against `eventsourcing`" in results
