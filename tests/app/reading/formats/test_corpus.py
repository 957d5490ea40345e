"""Files that other people's programs wrote. These need the public test data."""

import json

import pytest

from app.reading.formats.dispatch import read_any
from tests.app.reading.samples import refusal


def spaced(text):
    return " ".join(text.split())


def entries(test_data):
    expected = json.loads((test_data / "formats/expected.json").read_text(encoding="utf-8"))
    return [(name, (test_data / "formats" / name).read_bytes(), e) for name, e in expected.items()]


def test_every_format_gives_its_phrases_or_its_refusal(test_data, without_ocr, subtests):
    for name, data, entry in entries(test_data):
        with subtests.test(name):
            if "refusal" in entry:
                assert refusal(data, read_any).code == entry["refusal"]
                if "password" not in entry:
                    continue
            reading = read_any(data, entry.get("password"))
            keys = ("contains", "contains_with_password", "attachment_contains")
            phrases = [entry[key] for key in keys if key in entry]
            for phrase in (
                *phrases,
                *entry.get("also_contains", ()),
                *entry.get("form_values", ()),
            ):
                assert phrase in spaced(reading.text)
            assert not any(phrase in reading.text for phrase in entry.get("not_contains", ()))


def test_scanned_pdfs_give_their_phrases_with_ocr(test_data, with_ocr):
    scans = [(data, e) for _, data, e in entries(test_data) if "contains_with_ocr" in e]
    assert scans
    for data, entry in scans:
        assert entry["contains_with_ocr"] in spaced(read_any(data).text)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("AmazonWebServices", "Invoice Number: 42183017"),
        ("AzureInterior", "Invoice Date: 03/20/2023"),
        ("FlipkartInvoice", "Grand Total 319.00"),
        ("SammyMaystoneLinesTest", "Due Date: Jan 31, 2022"),
        ("coolblue1", "Subtotaal € 717,97"),
        ("free_fiber", "Somme à payer 29.99"),
        ("saeco", "Factuur totaal EUR 49,99"),
    ],
)
def test_invoice_labels_stay_beside_their_values(test_data, without_ocr, name, phrase):
    reading = read_any((test_data / "invoices" / f"{name}.pdf").read_bytes())
    assert phrase in spaced(reading.text)
    assert reading.unread_pages == ()
