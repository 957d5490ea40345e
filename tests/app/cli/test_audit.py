import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.harness import ANSWER, BILL, TEXT

WHY = ("--reason", "Because.")


def tamper(harness, statement):
    with (
        closing(sqlite3.connect(harness.service.settings.home / "ledger.db")) as database,
        database,
    ):
        triggers = database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.execute(statement)


def test_the_life_of_a_conclusion_shows_in_its_explanation(onrecord, harness):
    id_ = harness.extract(answer=ANSWER | {"total": "50.00"})
    seen = harness.conclusion(id_).revision
    onrecord("decide", id_, "paid invoice 77")
    onrecord("correct", id_, "total=9.00", "date=", "--reason", "That was the deposit.")
    assert "revision" in onrecord("approve", id_, *WHY, "--revision", seen, status=1).err
    for command in ("approve", "withdraw", "reinstate", "hold", "release"):
        onrecord(command, id_, *WHY)
    onrecord("extractors", "retire", "bill@1", "--reason", "Poor prompt.")

    told = " ".join(onrecord("explain", id_, "--full").out.split())
    for words in (
        "total: 50.00 → 9.00",
        "date: 2023-03-14 → not found",
        "HoldReleased",
        "Poor prompt.",
    ):
        assert words in told
    assert "“paid invoice 77”; changed since: date, total" in onrecord("impact").out
    assert id_ in onrecord("list", "--value", "total=50", "--as-of", seen).out
    onrecord("export", "-o", "all.csv")
    assert '"Quince Cafe","","9.00"' in Path("all.csv").read_text()

    onrecord("erase", id_, *WHY, "--yes")
    assert "Quince" not in onrecord("explain", id_, "--full").out
    assert onrecord("verify", "--json").json["signatures_checked"]
    assert "No row drifted" in onrecord("rebuild", "--check").out


def test_a_document_cannot_command_the_terminal(onrecord, harness):
    attack = "\x1b[2J[bold]:smile:"
    id_ = harness.extract(TEXT.replace("Total", f"{attack} Total"), file_name=attack)
    for arguments in (["explain", id_, "--full"], ["list"]):
        shown = onrecord(*arguments).out
        assert "\\x1b[2J[bold]:smile:" in shown and "\x1b" not in shown


def test_a_check_names_what_drifted_and_fails(onrecord, harness):
    id_ = harness.extract()
    clean = onrecord("rebuild", "--json").json
    tamper(harness, "UPDATE conclusions SET status = 'failed'")

    assert f"conclusions {id_} bill changed status" in onrecord("rebuild", "--check", status=1).out
    assert onrecord("rebuild", "--json").json["digest"] == clean["digest"]
    assert onrecord("rebuild", "--check", "--json").json == clean


def test_verify_names_the_first_bad_event(onrecord, harness):
    position = harness.explain(harness.extract()).events[0].position
    tamper(harness, f"UPDATE parts SET content = x'00' WHERE position >= {position}")
    assert onrecord("verify", "--json", status=1).json["error"]["position"] == position


def test_a_saved_checkpoint_shows_a_rewrite_with_the_same_key(onrecord, harness, monkeypatch):
    home = harness.service.settings.home
    harness.extract()
    Path("saved").write_text(onrecord("checkpoint").out.replace("\n", "\r\n"), "utf-16")
    onrecord("hold", harness.extract(), *WHY)
    onrecord("verify", "--checkpoint", "saved")
    assert onrecord("prove", "--checkpoint", "saved").json["new_size"] == harness.ledger.size()
    assert onrecord("prove", 3).out.startswith("c2sp.org/tlog-proof@v1\nindex 3\n")

    shutil.copytree(home / "keys", "forged/keys", ignore=shutil.ignore_patterns("checkpoint"))
    monkeypatch.setenv("ONRECORD_HOME", "forged")
    for _ in range(harness.ledger.size()):
        onrecord("keys", "create", "--role", "admin")
    onrecord("verify")
    onrecord("verify", "--checkpoint", "saved", status=1)


def test_a_bundle_is_checked_and_replayed_with_no_ledger(onrecord, harness, monkeypatch):
    onrecord("bundle", harness.extract(answer=None), "-o", "record.zip")
    key = onrecord("signing-key", "show").out.strip()
    other = onrecord("signing-key", "rotate").out.strip()
    assert onrecord("signing-key", "list", "--json").json["key"] == key
    monkeypatch.setenv("ONRECORD_HOME", "nowhere")

    assert "unchecked" in onrecord("verify", "record.zip").out
    assert "unchecked" not in onrecord("verify", "record.zip", "--key", key).out
    onrecord("verify", "record.zip", "--key", other, status=1)
    assert onrecord("replay", "record.zip", "--json").json["verdict"] == "identical"
    assert not Path("nowhere").exists()


def test_replay_fails_on_a_difference_but_not_on_a_lawful_erasure(onrecord, harness):
    harness.extract(answer=None)
    erased = harness.extract(answer=None)
    harness.erase(erased)
    verdicts = {line["verdict"] for line in onrecord("replay", "--all", "--json").lines}
    assert verdicts == {"identical", "inputs_erased"}

    dictated = harness.conclusion(harness.extract()).extraction_id
    unknown, differs = onrecord("replay", "ext_0", dictated, "--json", status=1).lines
    assert (unknown["error"]["code"], differs["verdict"]) == (
        "unknown_extraction",
        "decoder_differs",
    )


def test_a_probe_goes_on_record_under_the_engines_fingerprint(onrecord, harness):
    alone = {"name": "alone", "capacity": {"threads": 1, "max_batch": 1}}
    trivial = {"question": {"text": "hi", "max_tokens": 1}, "baseline": alone, "setting": alone}
    Path("trivial.json").write_text(json.dumps(trivial))
    onrecord("probe", "--fixture", "trivial.json")
    assert "passed" in onrecord("probe", "--quick").out
    report = onrecord("probe", "--json").json

    registered, *probes = (envelope.event for envelope in harness.ledger.about("engines"))
    assert registered.fingerprint == report["fingerprint"]
    assert [(each.engine_id, each.passed) for each in probes] == [(registered.engine_id, True)] * 2
    assert onrecord("models", "list", "--json").json["guarantee"] == "portable"


def test_a_key_is_printed_alone(onrecord):
    key = onrecord("keys", "create", "--role", "writer").out
    assert key.startswith("onr_") and len(key.split()) == 1

    onrecord("keys", "revoke", onrecord("keys", "list", "--json").json["key_id"])
    assert onrecord("keys", "list", "--json").json["revoked_at"]


def test_postgresql_is_migrated_on_request_only(onrecord, postgres_url, monkeypatch):
    monkeypatch.setenv("ONRECORD_HOME", "other")
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres_url)
    assert "onrecord migrate" in onrecord("list", status=1).err
    onrecord("migrate")

    Path("a.txt").write_text(TEXT)
    Path("bill.yaml").write_text(BILL)
    id_ = onrecord("extract", "a.txt", "--extractor", "bill.yaml", "--json").json["document_id"]
    assert "onrecord scrub" in onrecord("erase", id_, *WHY, "--yes").err
    onrecord("scrub")
    onrecord("verify")


def test_verify_says_what_it_could_not_vouch_for(onrecord, harness, monkeypatch):
    signed = onrecord("checkpoint", "--json").json["size"]
    harness.send()
    assert f"events from position {signed} on" in onrecord("verify").out

    monkeypatch.setenv("ONRECORD_HOME", "mistyped")
    assert "no ledger" in onrecord("verify", status=1).err
