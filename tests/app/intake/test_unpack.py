import pytest

from app.intake import unpack as unpacking
from app.intake.boundaries import seems_several
from app.intake.unpack import Member, list_members, unpack
from app.reading.formats.dispatch import read_any
from tests.app.intake.files import archive, mailbox, message
from tests.harness import refused


def outcomes(data):
    return {
        "|".join(each.path): each.data if isinstance(each, Member) else (each.code, each.is_refused)
        for each in unpack(data)
    }


def test_every_member_of_nested_containers_is_a_file_or_left_out_with_a_reason():
    box = mailbox([message({"in.zip": archive({"x/a.txt": "A"})}), message({"b.txt": "B"})])
    files = {"box": box, "__MACOSX/._box": "", "cut.zip": archive({"c": "C"})[:40], "d.txt": "D"}
    assert outcomes(archive(files)) == {
        "box|message 1|in.zip|x/a.txt": b"A",
        "box|message 1|body.eml": ("cover_note", False),
        "box|message 2|b.txt": b"B",
        "box|message 2|body.eml": ("cover_note", False),
        "__MACOSX/._box": ("hidden_file", False),
        "cut.zip": ("corrupt", True),
        "d.txt": b"D",
    }


def test_a_body_with_figures_of_its_own_is_a_document_without_the_attachments():
    found = outcomes(message({"terms.txt": "Secret terms"}, "Twine 3.24\nTax 0.65\nTotal 3.89"))
    text = read_any(found["body.eml"]).text
    assert "Total 3.89" in text and "terms" not in text


@pytest.mark.parametrize(
    "data", [b"Total 9.00", message({}), archive({"[Content_Types].xml": "", "word/a.xml": ""})]
)
def test_a_file_that_holds_no_others_is_not_unpacked(data):
    assert list_members(data) is None


def test_a_line_that_starts_with_from_does_not_split_a_message():
    box = mailbox([message({}, "Hello\n\nFrom Monday on\nNote: closed\n>From here"), message({})])
    first, _ = outcomes(box).values()
    assert first.rstrip().endswith(b"From Monday on\nNote: closed\nFrom here")


def test_a_message_that_is_cut_short_says_so():
    assert outcomes(message({"a.txt": "A", "b.txt": "B"})[:-60])[""] == ("corrupt", True)


def test_an_archive_past_a_limit_is_refused_before_it_is_inflated(monkeypatch):
    nested = b"A"
    for _ in range(unpacking.MAX_DEPTH):
        nested = archive({"a": nested})
    assert list_members(nested)
    with refused("too_large"):
        list_members(archive({"a": nested}))
    monkeypatch.setattr(unpacking, "_inflate", None)
    monkeypatch.setattr(unpacking, "MAX_MEMBERS", 2)
    monkeypatch.setattr(unpacking, "MAX_TOTAL_BYTES", 1000)
    for files in ({"a": "", "b": "", "c": ""}, {"a": "0" * 1001}):
        with refused("too_large"):
            list_members(archive(files))


def test_a_mailbox_that_is_read_as_one_document_keeps_every_message():
    reading = read_any(
        mailbox([message({"a.txt": "Total 1.00"}), message({"b.txt": "Total 2.00"})])
    )
    assert "Total 1.00" in reading.text and "Total 2.00" in reading.text
    assert seems_several(reading)
    assert not seems_several(read_any(mailbox([message({"a.txt": "Total 1.00"})])))
