import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from app.reading.limits import MAX_FILE_BYTES
from tests.harness import BILL, TEXT
from tests.inference.tiny import tiny_model


def test_one_bad_file_does_not_stop_a_folder_and_lines_keep_its_order(onrecord, monkeypatch):
    monkeypatch.setenv("ONRECORD_MAX_BATCH", "1")
    folder = Path("in")
    (folder / "e").mkdir(parents=True)
    files = {"a.txt": TEXT * 9, "b.txt": "", "c.bin": "\0\1\2\3" * 99, "d.txt": "", "e/f.txt": TEXT}
    for name, content in (files | {".DS_Store": "", os.fsdecode(b"g\xff"): TEXT}).items():
        (folder / name).write_text(content)
    os.truncate(folder / "d.txt", MAX_FILE_BYTES + 1)

    lines = onrecord("extract", "in", "gone.txt", "--extractor", "bill", "--json", status=1).lines
    assert [(line["path"], line.get("error", {}).get("code")) for line in lines] == [
        ("in/a.txt", None),
        ("in/b.txt", "empty"),
        ("in/c.bin", "unsupported_format"),
        ("in/d.txt", "too_large"),
        ("in/e/f.txt", None),
        ("in/g\ufffd", None),
        ("gone.txt", "unreadable"),
    ]
    assert lines[5]["duplicate_of"] == lines[4]["document_id"]


def test_a_bad_file_is_refused_without_a_model_and_a_missing_model_stores_nothing(
    onrecord, monkeypatch
):
    monkeypatch.setenv("ONRECORD_MODEL", "./no/such/model")
    Path("empty.txt").touch()
    Path("good.txt").write_text(TEXT)

    for name, code in (("empty.txt", "empty"), ("good.txt", "model_unavailable")):
        result = onrecord("extract", name, "--extractor", "bill", "--json", status=1)
        assert result.json["error"]["code"] == code
    assert onrecord("list", "--json").lines == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("extract a.txt --extractor nope", "There are: bank_statement, bill, invoice"),
        ("extract a.txt --extractor nope.yaml", "nope.yaml: No such file"),
        ("extract a.txt --extractor bad.yaml", "line 8"),
        ("extract a.txt --extractor bill --locale zz", "zz"),
        ("extract a.txt", "--extractor"),
        ("explain doc_0 --as-of 03/04/2021", "2031-03-04"),
        ("correct doc_0 total --reason x", "total=33.90"),
        ("erase doc_0 --reason x", "--yes"),
        ("reextract", "--all"),
        ("keys create --role king", "auditor"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(onrecord, arguments, words):
    Path("bad.yaml").write_text(BILL.replace("type: date", "type: dat"))
    result = onrecord(*arguments.split(), status=2)
    assert words in result.err and result.err.count("\n") == 1 and not result.out


def test_a_bad_setting_is_named(onrecord, monkeypatch):
    monkeypatch.setenv("ONRECORD_THREADS", "many")
    assert "ONRECORD_THREADS is 'many'" in onrecord("list", status=2).err


def test_text_prints_what_extraction_would_see_and_stores_nothing(onrecord, harness):
    Path("a.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    head = harness.head
    assert onrecord("text", "a.txt").out == onrecord("text", "a.txt", "--json").json["text"] == TEXT
    assert harness.head == head


def test_the_starter_file_works_as_it_stands_and_is_never_overwritten(onrecord):
    onrecord("extractors", "init", "mine")
    assert onrecord("extractors", "register", "mine.yaml").out == "mine@1\n"
    assert "exists already" in onrecord("extractors", "init", "mine", status=1).err


def test_documents_are_re_extracted_by_filter_with_another_model(onrecord, harness):
    chosen, _ = harness.extract(reference="A"), harness.extract(reference="B")
    other = tiny_model(Path("other").absolute(), seed=1)
    made = onrecord(
        "reextract", "--reference", "A", "--model", "other", "--candidate", "--json"
    ).json

    assert (made["document_id"], harness.explain(chosen).extractions[1].engine.model.name) == (
        chosen,
        str(other),
    )
    assert harness.conclusion(chosen).extraction_id != made["extraction_id"]
    assert onrecord("diff", chosen, "--json").json["causes"] == ["model"]
    onrecord("promote", made["extraction_id"], "--reason", "Better.")
    assert harness.conclusion(chosen).extraction_id == made["extraction_id"]
    assert [line["changed"] for line in onrecord("reparse", "--all", "--json").lines] == [
        False,
        False,
    ]


def test_eval_without_a_model_takes_the_first_candidate(onrecord, harness, monkeypatch):
    monkeypatch.setenv("ONRECORD_MODEL", "./no-such-model")
    lines = [{"text": TEXT, "gold": {"total": total}} for total in ("9.00", "50.00")]
    Path("test.jsonl").write_text("\n".join(map(json.dumps, lines)))
    first, _, last = onrecord(
        "eval", "test.jsonl", "--extractor", "bill", "--no-model", "--json"
    ).lines

    assert (first["id"], first["fields"]["total"]["decided_by"]) == ("1", "rule")
    assert last["summary"]["overall"]["accuracy"] == 0.5


def test_eval_scores_in_a_scratch_ledger_and_never_shows_a_document_its_own_labels(
    onrecord, harness
):
    def write(name, *texts):
        lines = [{"id": n, "text": text, "gold": {"total": "9.00"}} for n, text in enumerate(texts)]
        Path(name).write_text("".join(json.dumps(line) + "\r\n" for line in lines), "utf-8-sig")

    write("test.jsonl", TEXT, TEXT + "More\n")
    write("known.jsonl", TEXT, TEXT + "Known\n")
    head = harness.head
    arguments = "eval test.jsonl --extractor bill --precedents known.jsonl --plot curve.svg"
    result = onrecord(*arguments.split(), "--json")

    *documents, last = result.lines
    right = [line["fields"]["total"]["value"] == "9.00" for line in documents]
    assert [line["id"] for line in documents] == ["0", "1"]
    assert last["summary"]["overall"]["accuracy"] == sum(right) / 2
    assert "Left out 1 precedent" in result.err and harness.head == head
    assert ElementTree.parse("curve.svg").getroot().tag.endswith("svg")
    assert "all fields" in onrecord(*arguments.split()).out

    Path("test.jsonl").write_text('{"text": "a", "gold": {"total": "1"}}\n\n{"text": "a"}\n')
    assert "test.jsonl, line 3" in onrecord(*arguments.split(), status=2).err


def test_a_refused_file_leaves_its_code_on_record_and_not_its_name(onrecord, harness):
    Path("secret.txt").write_text("")
    onrecord("extract", "secret.txt", "--extractor", "bill", status=1)
    [refusal] = harness.ledger.about("refusals")
    assert (refusal.event.code, refusal.actor) == ("empty", harness.actor)
    assert b"secret" not in refusal.raw and not refusal.parts
