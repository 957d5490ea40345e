"""The change feed, and exports that take its cursor."""

import csv
import json
import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from app.audit.export import feed
from app.audit.export.export import export
from app.audit.export.feed import START, read_changes
from app.records.documents import retention, review
from app.records.documents.decisions import decide
from app.state.search import Filter
from onrecord.errors import RefusalError
from projections.search.ranges import parse_range
from tests.app.api.conftest import Client, problem
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.harness import BILL, TEXT, open_harness

FILTERS = [
    Filter(with_withdrawn=False),
    Filter(state="any"),
    Filter(status="accepted", extractor="bill"),
    Filter(metadata={"client": "a"}, with_withdrawn=False),
    Filter(values={"total": "1"}, state="any"),
    Filter(text="quince", ranges=(parse_range("total=..2"),)),
]


def exported(ledger, wanted, **options):
    return list(map(json.loads, export(ledger, wanted, ledger.size() - 1, "jsonl", **options)))


class Warehouse:
    """A table and its cursor in one database, opened afresh for each load."""

    def __init__(self, path, wanted):
        self.path, self.wanted = path, wanted
        with closing(sqlite3.connect(path)) as db:
            db.executescript(
                "CREATE TABLE lines (document_id, extractor, line);"
                f"CREATE TABLE cursor AS SELECT {START} AS position"
            )

    def load(self, ledger, rng, *, to_the_end):
        """Takes the feed or an export. It may stop at any change, or crash before it commits."""
        with closing(sqlite3.connect(self.path)) as db:
            [(position,)] = db.execute("SELECT position FROM cursor")
            if rng.random() < 0.3:
                lines = exported(ledger, self.wanted, after=position)
                kept = [line for line in lines if not line.pop("deleted")]
                self._replace(db, [line["document_id"] for line in lines], kept)
                position, has_more = ledger.size() - 1, False
            else:
                has_more = True
            while has_more:
                page = read_changes(ledger, self.wanted, position, rng.randint(1, 4))
                for change in page.model_dump(mode="json")["items"]:
                    assert change["position"] > position
                    self._replace(db, [change["document_id"]], change["conclusions"])
                    position = change["position"]
                    if not to_the_end and rng.random() < 0.2:
                        has_more = False
                        break
                else:
                    position, has_more = page.position, page.has_more
            db.execute("UPDATE cursor SET position = ?", [position])
            if to_the_end or rng.random() < 0.8:
                db.commit()

    @staticmethod
    def _replace(db, ids, lines):
        db.executemany("DELETE FROM lines WHERE document_id = ?", [[id_] for id_ in ids])
        rows = [(line["document_id"], line["extractor"], json.dumps(line)) for line in lines]
        db.executemany("INSERT INTO lines VALUES (?, ?, ?)", rows)

    def lines(self):
        with closing(sqlite3.connect(self.path)) as db:
            return [
                json.loads(line) for *_, line in db.execute("SELECT * FROM lines ORDER BY 1, 2")
            ]


def act(harness, rng, ids, jobs):
    ledger, by = harness.ledger, {"actor": harness.actor}
    if len(ids) < 4 or rng.random() < 0.1:
        metadata = json.dumps({"client": rng.choice("ab")})
        jobs.append(harness.send(f"{TEXT}No. {len(ids)}", metadata=metadata))
        ids.append(jobs[-1].document_id)
    if jobs and rng.random() < 0.5:
        harness.run(jobs.pop(rng.randrange(len(jobs))))
    id_, total = rng.choice(ids), rng.choice(["1", "1", "2", None])
    actions = {
        lambda: review.correct(ledger, id_, {"total": total}, "No.", extractor="bill", **by): 8,
        lambda: review.approve(ledger, id_, "Yes.", extractor="bill", **by): 2,
        lambda: jobs.append(harness.request(id_, rng.choice(["bill", "other"]))): 2,
        lambda: retention.withdraw(ledger, id_, "Out.", **by): 2,
        lambda: retention.reinstate(ledger, id_, "In.", **by): 5,
        lambda: retention.place_hold(ledger, id_, "Held.", **by): 1,
        lambda: retention.release_hold(ledger, id_, None, "Free.", **by): 2,
        lambda: harness.erase(id_): 2,
    }
    with suppress(RefusalError):
        rng.choices(list(actions), actions.values())[0]()


def test_a_warehouse_kept_by_the_feed_equals_a_fresh_export(
    tmp_path, tiny, database_url, monkeypatch
):
    monkeypatch.setattr(feed, "BATCH_EVENTS", 7)
    monkeypatch.setattr(feed, "MAX_PAGE_EVENTS", 20)
    rng, ids, jobs = random.Random(18), [], []
    warehouses = [Warehouse(tmp_path / f"{n}.db", wanted) for n, wanted in enumerate(FILTERS)]
    sizes = []
    for _ in range(3):
        with open_harness(tmp_path / "home", tiny, database_url) as harness:
            harness.register(BILL.replace("bill", "other"))
            for _ in range(25):
                act(harness, rng, ids, jobs)
                rng.choice(warehouses).load(harness.ledger, rng, to_the_end=False)
            for warehouse in warehouses:
                warehouse.load(harness.ledger, rng, to_the_end=True)
                fresh = exported(harness.ledger, warehouse.wanted)
                fresh.sort(key=lambda line: (line["document_id"], line["extractor"]))
                assert warehouse.lines() == fresh, warehouse.wanted
                sizes.append(len(fresh))
            events = {type(each.event).__name__ for each in harness.ledger.read(limit=10_000)}
    assert all(any(sizes[n :: len(FILTERS)]) for n in range(len(FILTERS)))
    assert {"FieldsCorrected", "DocumentErased", "DocumentReinstated", "HoldPlaced"} <= events


def test_erasing_a_first_copy_leaves_only_duplicate_of_stale(harness, tmp_path):
    first, _ = (harness.send().document_id for _ in range(2))
    warehouse, rng = Warehouse(tmp_path / "table.db", Filter()), random.Random(0)
    warehouse.load(harness.ledger, rng, to_the_end=True)
    harness.erase(first)
    warehouse.load(harness.ledger, rng, to_the_end=True)
    [fresh] = exported(harness.ledger, Filter())
    assert fresh["duplicate_of"] is None and fresh["sha256"]
    assert warehouse.lines() == [fresh | {"duplicate_of": first}]


def test_each_change_has_its_cause_and_hidden_documents_show_no_past(harness):
    client, by = Client(harness, with_engine=False), {"actor": harness.actor}
    id_, writer = harness.extract(), client.role("writer")
    harness.correct(id_, total="8.00")
    decide(harness.ledger, id_, "paid", **by)
    retention.withdraw(harness.ledger, id_, "Out.", **by)

    def totals(headers=None):
        items = client.get("/v1/changes", headers=headers).json()["items"]
        return [(x["cause"], *(y["values"].get("total") for y in x["conclusions"])) for x in items]

    past = [("requested", None), ("extracted", "9.00"), ("corrected", "8.00"), ("withdrawn",)]
    assert totals() == past
    assert totals(writer) == [("extracted",), ("corrected",), ("withdrawn",)]
    retention.reinstate(harness.ledger, id_, "In.", **by)
    assert totals(writer) == [*past, ("reinstated", "8.00")]
    harness.erase(id_)
    assert totals()[-1] == ("erased",) and {len(each) for each in totals()} == {1}

    for route in ("changes", "export"):
        beyond = client.get(f"/v1/{route}", params={"after": harness.head + 1})
        assert problem(beyond) == (422, "invalid_position")
    at_end = client.get("/v1/changes", params={"after": harness.head}).json()
    assert at_end == {"items": [], "position": harness.head, "has_more": False}


def test_a_cursor_file_makes_each_export_take_up_where_the_last_ended(harness, onrecord):  # noqa: F811
    def run():
        onrecord("export", "--cursor-file", "cursor", "--metadata", "client=a", "-o", "out.csv")
        rows = csv.DictReader(Path("out.csv").read_text().splitlines())
        return {row["document_id"]: (row["total"], row["deleted"]) for row in rows}

    kept, erased, same = (harness.extract(metadata='{"client": "a"}') for _ in range(3))
    other = harness.extract(metadata='{"client": "b"}')
    assert run() == dict.fromkeys([kept, erased, same], ("9.00", "false"))
    then = harness.head
    for id_ in (kept, other):
        harness.correct(id_, total="8.00")
    harness.erase(erased)
    assert run() == {kept: ("8.00", "false"), erased: ("", "true")}
    assert run() == {}
    listed = onrecord("changes", "--after", then, "--metadata", "client=a").out
    assert f"{kept}  corrected: bill accepted" in listed and f"{erased}  erased: removed" in listed
    listed = onrecord("changes", "--after", then, "--value", "total=8", "--text", "quince").out
    assert listed.count("corrected: bill accepted") == 2
    assert "accepted" not in onrecord("changes", "--range", "total=10..").out
