import os
import sys
from pathlib import Path

import pytest

from app.cli.commands.intake.folder import WatchedFolder
from tests.app.console.conftest import Visitor
from tests.app.intake.files import archive, invoice, message, pdf

BATCH = archive({"a.eml": message({"a.txt": invoice("A-101")}), "b.txt": "Lemon cake"})


def test_extract_gives_a_line_for_each_document_and_a_person_gives_the_kind(inbox, onrecord):
    Path("in.zip").write_bytes(BATCH)
    done = onrecord("extract", "in.zip", "--extractor", "auto:demand,lease", "--json")
    assert [line["member"] for line in done.lines] == ["a.eml / a.txt", "b.txt"]
    assert "Left out in.zip / a.eml / body.eml" in done.err
    id_ = (cake := done.lines[1])["document_id"]
    assert (cake["extractor"], cake["status"]) == (None, "needs_review")
    assert (
        "no kind" in onrecord("list").out and "waits for a person" in onrecord("explain", id_).out
    )
    given = onrecord("classify", id_, "lease", "--reason", "It is.", "--json").json
    assert given["extractor"] == "lease" and given.keys() <= cake.keys()
    assert {line["verdict"] for line in onrecord("replay", "--all", "--json").lines} == {
        "identical"
    }


def test_a_refused_member_is_an_error_and_costs_no_other(inbox, onrecord):
    Path("in.zip").write_bytes(archive({"a.txt": "", "b.txt": "Lemon cake"}))
    found, refusal = onrecord(
        "extract", "in.zip", "--extractor", "auto:lease", "--json", status=1
    ).lines
    assert (found["member"], refusal["member"], refusal["error"]["code"]) == (
        "b.txt",
        "a.txt",
        "empty",
    )


def test_a_server_unpacks_classifies_and_takes_corrections(served):
    file = archive({"a.pdf": pdf(invoice("A-101"), invoice("A-102")), ".DS_Store": "x"})
    sent = served.upload(file, extractor="auto:demand,lease", wait=120).json()
    assert [each["pages"] for each in sent["found"]] == [[1, 1], [2, 2]]
    assert [each["code"] for each in sent["left_out"]] == ["hidden_file"]
    for each in sent["found"]:
        assert each["kind_status"] != "pending"
        assert served.get(f"/v1/documents/{each['document_id']}/explanation").json()["intake"][
            "calls"
        ]

    path = f"/v1/documents/{sent['children'][0]}"
    refusal = served.post(f"{path}/kind", json={"extractor": "lease", "reason": "So."})
    assert "holds other documents" in refusal.json()["detail"]
    assert served.post(f"{path}/split", json={"starts": [], "reason": "One."}).json()["found"] == []
    given = served.post(f"{path}/kind", json={"extractor": "lease", "reason": "So."}).json()
    assert [each["extractor"] for each in given["conclusions"]] == ["lease"]


def test_the_console_shows_a_parent_and_a_document_of_no_kind(inbox):
    parent, child = inbox.receive(archive({"cake.txt": "Lemon cake"}))
    inbox.classify(child, "recipe")
    with Visitor(inbox.harness) as visitor:
        visitor.sign_in("admin")
        assert "holds 1 document" in visitor.get("/console/documents").text
        assert "unknown kind" in visitor.get("/console/review").text
        assert child in visitor.get(f"/console/documents/{parent}").text
        assert "waits for a person" in visitor.get(f"/console/documents/{child}").text


@pytest.mark.parametrize("extractor", ["lease", "auto:lease"])
def test_watch_takes_each_file_once_across_restarts(inbox, onrecord, extractor):
    def watch():
        options = "--extractor", extractor, "--settle", 0, "--once", "--json"
        return [line["document_id"] for line in onrecord("watch", "in", *options).lines]

    Path("in").mkdir()
    Path("in/a.txt").write_text("Lemon cake")
    Path("in/b.txt.part").write_text("Lemon")
    Path("in/SCAN.TMP").write_text("Lemon")
    [first] = watch()
    assert watch() == []
    os.utime("in/a.txt", (0, 0))
    assert watch() == [first]
    inbox.harness.erase(first)
    assert watch() == []
    Path("in/b.txt.part").rename("in/b.txt")
    assert len(watch()) == 1


def test_a_file_is_not_taken_until_it_has_stopped_changing(tmp_path, monkeypatch):
    now, path = [0], tmp_path / "a.txt"
    monkeypatch.setattr("app.cli.commands.intake.folder.time.monotonic", lambda: now[0])
    folder = WatchedFolder(tmp_path, tmp_path / ".journal", 5)
    for now[0], text in ((0, "Half"), (6, "Half and more")):
        path.write_text(text)
        assert not folder.finished_files()
    now[0] = 11
    assert list(folder.finished_files()) == [path]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
def test_a_file_is_not_taken_while_a_stalled_writer_has_it_open(tmp_path):
    folder = WatchedFolder(tmp_path, tmp_path / ".journal", 0)
    with (tmp_path / "a.txt").open("w"):
        assert not folder.finished_files()
    assert folder.finished_files()
