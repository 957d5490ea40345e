"""Files after public bug reports against other tools. These need the public test data.

No model runs. Fields come from the rules alone, and from a model that gives a known wrong answer.
"""

import json
import re

from app.extraction.builtin import BUILT_IN, built_in
from app.extraction.definition import parse_extractor
from app.extraction.evaluate.baseline import conclude_without_model
from app.reading.formats.dispatch import read_any
from tests.app.extraction.helpers import conclude

NEEDS_OCR = "photo.heic"


def cases(test_data, *keys):
    folder = test_data / "faults"
    listed = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    chosen = [(case, folder / case["file"]) for case in listed if case.keys() & set(keys)]
    assert chosen
    return chosen


def extractor_of(case, path):
    name = case["extractor"]
    if name in BUILT_IN:
        return built_in(name)
    return parse_extractor(path.with_name(name).read_bytes(), name)


def plain(field, like):
    """A field's value, with only the columns that the case gives."""
    if not isinstance(like, list):
        return field.value
    columns = like[0].keys() if like else ()
    return [{name: row[name].value for name in columns} for row in field.value or ()]


def check_text(case, text):
    spaced = " ".join(text.split())
    assert [one for one in case.get("contains", ()) if one not in spaced] == []
    assert [one for one in case.get("not_contains", ()) if one in spaced] == []
    columns = {c: i for line in text.split("\n") for i, c in enumerate(line.split("\t"))}
    for cells in case.get("same_column", ()):
        assert len({columns[cell] for cell in cells}) == 1


def test_each_file_gives_its_text(test_data, without_ocr, subtests):
    for case, path in cases(test_data, "contains", "not_contains", "same_column"):
        if path.name != NEEDS_OCR:
            with subtests.test(path.name):
                check_text(case, read_any(path.read_bytes()).text)


def test_ocr_reads_the_photo_and_mends_the_ligature(test_data, with_ocr):
    found = {path.name: (case, path.read_bytes()) for case, path in cases(test_data, "file")}
    case, photo = found[NEEDS_OCR]
    check_text(case, read_any(photo).text)
    case, ligature = found["unmapped_ligature.pdf"]
    assert case["fields"]["supplier"] in read_any(ligature).text


def test_each_schema_is_an_extractor(test_data):
    for _, path in cases(test_data, "registers"):
        assert parse_extractor(path.read_bytes(), path.name).fields


def test_the_rules_alone_give_each_field_or_say_why_not(test_data, without_ocr, subtests):
    for case, path in cases(test_data, "fields"):
        reading = read_any(path.read_bytes())
        findings = conclude_without_model(extractor_of(case, path), reading, case.get("locale"))
        for name, right in case["fields"].items():
            with subtests.test(f"{path.name}: {name}"):
                if not (case.get("or_flagged") and causes(findings, name)):
                    assert plain(findings.fields[name], right) == right


def test_a_known_wrong_answer_is_overruled_or_flagged(test_data, without_ocr, subtests):
    for case, path in cases(test_data, "or_flagged"):
        [(name, right)] = case["fields"].items()
        text, wrong = read_any(path.read_bytes()).text, case["got"]["fields"][name]
        # The wrong value as it is printed. Where the reader has mended it, there is none.
        if quote := re.search(",?".join(map(re.escape, wrong)) + "(?: cr| in credit)?", text):
            findings = conclude(extractor_of(case, path), text, {name: quote[0]})
            with subtests.test(path.name):
                assert findings.fields[name].value == right or causes(findings, name)


def causes(findings, name):
    """The reasons that flag a field however sure a model is."""
    telling = ("ambiguous", "second_currency", "unread_character")
    return [one for one in findings.reasons if one.field == name and one.code in telling]
