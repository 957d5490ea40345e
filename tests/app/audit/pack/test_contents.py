"""What an honest pack holds."""

import io
import json
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from app.audit.pack.reader import verify_pack
from app.audit.pack.sample import draw_at_random, draw_by_amount
from app.records.clock import reset_clock
from app.records.documents.conclude import record_failure
from tests.app.api.conftest import Client, problem
from tests.app.audit.pack.conftest import bill, days_ago, pack_of, rows, signed_again
from tests.app.audit.verify.test_bundle import unzip
from tests.app.records.documents.test_reported import report
from tests.harness import TEXT, refused
from tests.ledger.clocks import clocks_off_by


def test_the_population_is_the_periods_documents_with_their_outcomes(quarter):
    q, files = quarter, unzip(quarter.pack)
    population = rows(files, "population.csv")
    assert {x["document_id"]: x["outcome"] for x in population} == {
        **dict.fromkeys([q.small, q.large, q.corrected, q.euros], "accepted"),
        q.withdrawn: "withdrawn",
        q.erased: "erased",
        q.pending: "pending",
        q.failed: "failed",
        q.parent: "unpacked",
        q.child: "unclassified",
    }
    assert population[-1]["parent_id"] == q.parent
    assert {"extractor": "bill", "outcome": "accepted", "count": "4"} in rows(files, "counts.csv")


def test_exceptions_are_those_in_the_period_and_later_ones_to_its_documents(quarter):
    q, found = quarter, rows(unzip(quarter.pack), "exceptions.csv")
    assert [(x["type"], x["document_id"], x["detail"], x["in_period"]) for x in found] == [
        ("MembersFound", q.parent, "num_left_out=1", "true"),
        ("FieldsCorrected", q.corrected, "extractor=bill; fields=total,shop", "true"),
        ("DocumentWithdrawn", q.withdrawn, "", "true"),
        ("HoldPlaced", q.before, "", "true"),
        ("UploadRefused", "", "code=empty", "true"),
        ("DocumentErased", q.erased, "", "false"),
    ]


def test_totals_are_by_currency_with_corrections_and_without_withdrawals(quarter, verdicts):
    found = verdicts(quarter.pack, quarter.first_key, [quarter.opening, quarter.closing])
    totals = [(x["currency"], x["documents"], x["total"]) for x in found["totals"]]
    assert totals == [("EUR", 1, "5.25"), ("GBP", 3, "734.50")]
    assert not [each for each in found["caveats"] if "were erased" not in each]
    schedule = rows(unzip(quarter.pack), "schedule.csv")
    corrected = {x["field"]: x for x in schedule if x["document_id"] == quarter.corrected}
    assert (corrected["shop"]["value"], corrected["shop"]["decided_by"]) == ("'=1+1", "person")


def test_a_lists_cells_are_scheduled_and_a_computed_amount_is_added_up(harness, verdicts):
    harness.register(
        "name: order\nfields:\n  net: money\n  gross: {type: money, compute: net * 2}\n"
        "  tags: {type: list, of: text}\n  notes: {type: list, of: text, required: false}\n"
        "  items: {type: list, fields: {status: text, amount: money}}\n"
    )
    job = harness.send(extractor="order")
    record_failure(harness.ledger, job, "engine_failed", "It broke.")
    items = [{"status": "sent", "amount": "-2.50"}]
    harness.correct(job.document_id, net="-2.50", tags=['a "b"'], notes=[], items=items)
    found = verdicts(data := pack_of(harness), harness.service.signer.verifier_key())
    assert {x["field"]: Decimal(x["total"]) for x in found["totals"]} == {"net": -2.5, "gross": -5}
    values = {x["field"]: x["value"] for x in rows(unzip(data), "schedule.csv")}
    cells = {"tags.0": 'a "b"', "notes": "", "items.0.status": "sent", "items.0.amount": "-2.50"}
    assert cells.items() <= values.items()


def test_without_the_schedule_only_the_sample_is_disclosed(quarter, verdicts):
    data = pack_of(quarter.harness, until=days_ago(30), schedule=False, sample=2)
    found, files = verdicts(data, quarter.key), unzip(data)
    assert found["totals"] is None and not {"findings.jsonl", "schedule.csv"} & files.keys()
    events = quarter.harness.ledger.read()
    held = {x.owner for each in events for x in each.parts if f"parts/{x.commitment}" in files}
    assert {each for each in held if each.startswith("doc_")} == {*found["sample"]} - {
        quarter.erased
    }


def test_a_sample_of_everything_has_every_document_but_the_parent(quarter, verdicts):
    data = pack_of(quarter.harness, sample=50, **quarter.terms)
    found, files = verdicts(data, quarter.key), unzip(data)
    assert len(found["sample"]) == 9 and quarter.parent not in found["sample"]
    assert any(quarter.erased in each and "erased" in each for each in found["caveats"])
    report = files["report.html"].decode()
    assert "&lt;b&gt;big&lt;/b&gt;.txt" in report and "734.50" in report
    assert "Sent a file that was refused: empty" in report
    assert "<script" not in report and "http" not in report.replace("http-equiv", "")


def test_a_sample_by_amount_takes_the_large_document_and_covers_each_currency(quarter, verdicts):
    data = pack_of(quarter.harness, by_amount="total", sample=2, **quarter.terms)
    sample = verdicts(data, quarter.key)["sample"]
    assert sample[0] == quarter.euros and quarter.large in sample
    with refused("invalid_request") as caught:
        pack_of(quarter.harness, by_amount="sum")
    assert "have amounts are: total" in caught.value.detail


def test_draws_are_uniform_or_in_proportion_to_the_amount():
    amounts = {
        "GBP": [("a", Decimal(10)), ("b", Decimal(0)), ("c", Decimal(-30)), ("d", Decimal(60))]
    }
    seeds = list(map(str, range(2000)))
    units = Counter(id_ for seed in seeds for id_ in draw_by_amount(seed, 1, amounts))
    assert [round(units[id_] / 2000, 1) for id_ in "abcd"] == [0.1, 0, 0.3, 0.6]
    drawn = Counter(id_ for seed in seeds for id_ in draw_at_random(seed, 2, "abcde"))
    assert [round(drawn[id_] / 2000, 1) for id_ in "abcde"] == [0.4] * 5


@pytest.mark.parametrize(("since", "until"), [(200, 150), (20, 10), (-5, -10)])
def test_a_period_with_no_document_has_a_pack(quarter, verdicts, since, until):
    data = pack_of(quarter.harness, since=days_ago(since), until=days_ago(until))
    found = verdicts(data, quarter.key)
    assert found["documents"] == 0
    assert any("period was over" in each for each in found["caveats"]) == (until < 0)


def test_a_clock_that_ran_fast_loses_no_document(harness, verdicts):
    with clocks_off_by(timedelta(days=365)):
        ahead = bill(harness, "1.00")
    stuck = bill(harness, "2.00")
    reset_clock(harness.ledger, "A year fast.", actor=harness.actor)
    data = pack_of(harness, since=days_ago(1), until=days_ago(-1))
    found = verdicts(data, harness.service.signer.verifier_key())
    assert {*found["sample"]} == {ahead, stuck} and found["exceptions"]["ClockReset"] == 1


def test_the_commands_make_check_unpack_and_replay_a_pack(onrecord, harness):
    kept, erased = harness.extract(answer=None, file_name="bill.TXT"), harness.extract()
    harness.erase(erased)
    terms = "--since", days_ago(1), "--sample", 5, "--seed", "Grüße"
    made = onrecord("pack", *terms, "-o", "q.zip")
    assert "2 documents, 2 of them sampled" in made.out and "discloses the values" in made.err
    shown = onrecord("verify", "q.zip", "--unpack", "q").out
    assert ascii("Grüße") in shown and "signer is unchecked" in shown and "No checkpoint" in shown
    [original] = Path("q/sample").glob("*-original.TXT")
    assert original.read_text().startswith("Quince Cafe") and Path("q/report.html").exists()
    assert "cannot be made" in onrecord("verify", "q.zip", "--unpack", "q", status=1).err
    replayed = onrecord("replay", "q.zip", "--json")
    assert (replayed.json["document_id"], replayed.json["verdict"]) == (kept, "identical")
    assert f"{erased} was erased" in replayed.err

    for wrong in (
        ["--until", days_ago(9)],
        ["--seed", " "],
        ["--by-amount=total", "--no-schedule"],
    ):
        onrecord("pack", *terms, *wrong, "-o", "wrong.zip", status=2)
    assert "cannot be written" in onrecord("pack", *terms, "-o", "no/q.zip", status=1).err
    assert not list(Path().glob("*wrong*"))


def test_a_sample_replays_by_default_and_only_an_erasure_on_record_excuses_it(onrecord, harness):
    def verdicts_of(*options, status=0):
        onrecord("pack", "--since", days_ago(1), "--sample=9", "--seed=s", "-o", "q.zip", *options)
        return replayed(status)

    def replayed(status):
        return {x["verdict"] for x in onrecord("replay", "q.zip", "--json", status=status).lines}

    harness.approve(precedent := harness.extract())
    with clocks_off_by(timedelta(days=10)):
        harness.extract(TEXT + "Thank you\n", answer=None)
        report(harness)
    later = "--since", days_ago(-5)
    assert verdicts_of(*later) == {"identical", "reported"}
    assert onrecord("verify", "q.zip", "--json").json["exceptions"] == {}
    assert verdicts_of(*later, "--no-precedents", status=1) == {"inputs_withheld", "reported"}
    files = unzip(Path("q.zip").read_bytes())
    Path("q.zip").write_bytes(signed_again(harness, files, withheld=[]))
    assert replayed(status=1) == {"inputs_withheld", "reported"}
    harness.erase(precedent)
    assert verdicts_of(*later) == {"inputs_erased", "reported"}


def test_the_route_makes_a_pack_on_either_database(any_harness):
    document_id, body = bill(any_harness, "£2.00"), {"since": days_ago(1), "sample": 1, "seed": "s"}
    with Client(any_harness, with_engine=False) as client:
        kept = client.get("/v1/checkpoint").text
        response = client.post("/v1/packs", json=body | {"checkpoints": [kept]})
        assert verify_pack(io.BytesIO(response.content)).sample == (document_id,)
        for wrong, expected in [
            ({"since": "March"}, (422, "invalid_time")),
            ({"seeds": "s"}, (422, "invalid_request")),
            ({"checkpoints": ["?"]}, (422, "invalid_note")),
            ({"checkpoints": [kept.replace("\n", "\n9", 1)]}, (409, "verification_failed")),
        ]:
            assert problem(client.post("/v1/packs", json=body | wrong)) == expected
        lone = json.dumps(body | {"seed": "\ud800"})
        sent = client.post("/v1/packs", content=lone, headers={"Content-Type": "application/json"})
        assert problem(sent) == (422, "invalid_request")
