import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.reading.read import read
from app.reading.sandbox.isolation import ReadRequest, read_isolated
from tests.app.reading.samples import column, docx, paragraph, pdf, refusal

INVOICE = pdf([(50, 100, "Total 9.00")])


def test_threads_each_get_their_own_file():
    with ThreadPoolExecutor(4) as pool:
        readings = pool.map(read, [pdf([(50, 100, f"Order {n}")]) for n in range(4)])
    assert [reading.text for reading in readings] == [f"Order {n}" for n in range(4)]


def test_a_reader_that_takes_too_long_costs_only_its_file():
    long = pdf(*[column(50, 50, *["a line of text"] * 50)] * 50)
    error = refusal(long, read_isolated, request=ReadRequest(seconds=0.01))
    assert error.code == "unreadable"
    assert "0.01 seconds" in error.detail
    assert read(INVOICE).text == "Total 9.00"


def test_a_reader_that_crashes_costs_only_its_file(tmp_path, monkeypatch):
    (tmp_path / "pypdfium2.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    error = refusal(INVOICE)
    assert error.code == "unreadable"
    assert "crashed" in error.detail
    assert read(docx(paragraph("Total"))).text == "Total"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_a_reader_is_held_to_its_memory_limit(tmp_path, monkeypatch):
    (tmp_path / "pypdfium2.py").write_text("bytes(2**30)")
    monkeypatch.syspath_prepend(tmp_path)
    error = refusal(INVOICE, read_isolated, request=ReadRequest(memory_bytes=2**29))
    assert error.code == "too_large"
    assert "memory" in error.detail


def test_a_reader_imports_nothing_from_the_current_folder_and_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "pypdfium2.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert read(INVOICE).text == "Total 9.00"
    assert [path.name for path in tmp_path.iterdir()] == ["pypdfium2.py"]
