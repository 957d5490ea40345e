import asyncio
import io
import json
import shutil
import zipfile
from types import SimpleNamespace

import pytest

from app.audit.compare import replay
from app.audit.verify import archive, bundle
from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.audit.verify.integrity import verify_bundle
from ledger.store.tree import Tree
from onrecord.proofs.notes import Checkpoint, Note, SigningKey
from tests.harness import ANSWER, TEXT, open_harness, refused
from tests.ledger.facts import owned_by


def bundle_of(harness, document_id, **options):
    return make_bundle(harness.ledger, harness.service.signer, document_id, **options)


def unzip(data):
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def zip_files(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, data in files.items():
            zipped.writestr(name, data)
    return buffer.getvalue()


def sign_again(harness, files):
    """Signs changed files again, as a dishonest signer could."""
    statement = json.loads(
        Note.from_text(files.pop(archive.STATEMENT).decode()).text.split("\n")[1]
    )
    text = f"{bundle.HEADER}\n{json.dumps(statement | {'files': bundle.digests(files)})}"
    return zip_files(files | {archive.STATEMENT: harness.service.signer.sign(text)})


def verdicts(harness, data):
    opened = open_bundle(data)
    source, withheld = harness.service.engines.matching, opened.statement.withheld
    return [
        asyncio.run(replay.replay(*found, source, withheld)).verdict
        for found in replay.answered(opened.record)
    ]


def test_its_report_shows_the_candidates_in_plain_words(harness):
    harness.register("name: till\nfields:\n  total: money")
    text = "Subtotal 20.00\nService 2.50\nTip 3.00\nAmount <paid> 25.50"
    document_id = harness.extract(text, {"total": "25.50"}, extractor="till")
    report = unzip(bundle_of(harness, document_id))["report.html"].decode()

    assert "First came 25.50, beside “Amount &lt;paid&gt;”; the runner-up was" in report
    assert "Never, so a generated value needs a confidence of 0.99." in report
    assert harness.explain(document_id).answers[0].decided_by == "model"


def test_a_bundle_verifies_and_says_whether_its_signer_was_checked(any_harness):
    data = bundle_of(any_harness, any_harness.extract(answer=None))
    key = any_harness.service.signer.verifier_key()

    assert verify_bundle(data, key).signatures_checked
    assert "unchecked" in verify_bundle(data, None).caveats[0]
    assert verdicts(any_harness, data) == ["identical"]
    with refused("invalid_bundle"):
        verify_bundle(data, SigningKey.new(key.partition("+")[0]).verifier.to_text())


def test_a_changed_removed_or_added_file_fails(harness):
    files = unzip(bundle_of(harness, harness.extract()))
    for name, data in files.items():
        middle = len(data) // 2
        changed = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
        for tampered in (files | {name: changed}, {n: d for n, d in files.items() if n != name}):
            with refused("invalid_bundle"):
                open_bundle(zip_files(tampered))
    with refused("invalid_bundle"):
        open_bundle(zip_files(files | {"readme.html": b"All is well."}))


@pytest.mark.parametrize(
    "data", [b"", b"Total 9.00", zip_files({"a": b"b"}), zip_files({"statement.txt": b"\xff"})]
)
def test_what_is_no_bundle_is_refused(data):
    with refused("invalid_bundle"):
        open_bundle(data)


def test_even_the_signer_cannot_depart_from_its_checkpoint(harness):
    document_id = harness.extract()
    harness.correct(document_id, total="1.00")
    files = unzip(bundle_of(harness, document_id))
    file = archive.part_name(harness.ledger.about(document_id)[0].event.file)
    open_bundle(sign_again(harness, dict(files)))

    without_the_correction = {
        archive.EVENTS: b"".join(files[archive.EVENTS].splitlines(keepends=True)[:-1]),
        archive.PROOFS: json.dumps(json.loads(files[archive.PROOFS])[:-1]).encode(),
    }
    for tampered, complaint in [
        (
            files | {archive.EVENTS: files[archive.EVENTS].replace(b'"call":0', b'"call":1')},
            "proof",
        ),
        (files | {file: files[file].replace(b"9.00", b"1.00")}, "commitment"),
        ({name: data for name, data in files.items() if name != file}, "missing"),
        (files | without_the_correction, "lacks events"),
    ]:
        with refused("invalid_bundle") as caught:
            open_bundle(sign_again(harness, tampered))
        assert complaint in caught.value.detail


def test_a_precedent_is_withheld_unless_it_is_asked_for(harness):
    precedent = harness.extract(TEXT.replace("Cafe", "Secret"), ANSWER | {"shop": "Quince Secret"})
    harness.approve(precedent)
    follower = harness.extract(answer=None)
    without, whole = (bundle_of(harness, follower, with_precedents=flag) for flag in (False, True))

    theirs = {archive.part_name(part.ref) for part in owned_by(harness.ledger, precedent)}
    assert not theirs & unzip(without).keys() and theirs & unzip(whole).keys()
    assert b"Secret" not in unzip(without)[archive.REPORT]
    assert b"Secret" in unzip(whole)[archive.REPORT]
    assert (verdicts(harness, without), verdicts(harness, whole)) == (
        ["inputs_withheld"],
        ["identical"],
    )

    harness.erase(precedent)
    assert verdicts(harness, bundle_of(harness, follower)) == ["inputs_erased"]


def test_the_first_key_still_checks_a_bundle_after_rotations(harness):
    document_id = harness.extract()
    first = harness.service.signer.verifier_key()
    harness.service.signer.rotate(harness.actor)
    assert verify_bundle(bundle_of(harness, document_id), first).key != first


def test_an_erased_document_still_has_a_bundle(harness):
    document_id = harness.extract()
    harness.erase(document_id)
    data = bundle_of(harness, document_id)
    assert open_bundle(data).record.document.state == "erased"
    assert b"Quince" not in b"".join(unzip(data).values())


def test_the_report_reads_as_an_answer_and_keeps_text_as_text(harness):
    attack = "<script>alert(1)</script>{{ 7*7 }}"
    document_id = harness.extract(f"{TEXT}{attack}\x00\n", file_name=attack)
    harness.correct(document_id, attack, shop=attack)
    report = unzip(bundle_of(harness, document_id))[archive.REPORT].decode()

    assert "Total <mark>9.00</mark>" in report
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7*7 }}\\x00" in report
    assert "<script" not in report and "http:" not in report and "https:" not in report


def test_a_stolen_retired_key_cannot_sign_for_its_successor(harness, tmp_path, tiny):
    for _ in range(4):
        harness.extract()
    harness.service.signer.checkpoint()
    stolen = shutil.copytree(harness.service.settings.home / "keys", tmp_path / "stolen")
    new_key = harness.service.signer.rotate(harness.actor)
    old = SigningKey.from_text((stolen / "signing.key").read_text())

    with open_harness(tmp_path / "forged", tiny) as thief:
        document_id = thief.extract()
        thief.ledger.append([harness.ledger.about("signers")[0].event], actor=thief.actor)
        head = Checkpoint(old.name, thief.head + 1, Tree(thief.ledger).root(thief.head + 1))
        for claimed in (new_key, old.verifier.to_text()):
            signer = SimpleNamespace(
                attested_checkpoint=lambda: Note.signed(head.to_text(), old).to_text(),
                verifier_key=lambda key=claimed: key,
                sign=lambda text: Note.signed(f"{text}\n", old).to_text(),
            )
            with refused("invalid_bundle"):
                open_bundle(make_bundle(thief.ledger, signer, document_id), new_key)
