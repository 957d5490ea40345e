"""The one-file verifier stands alone, and follows the same rules as the service."""

import ast
import io
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from app.audit.pack import period, tables
from app.audit.pack.terms import PackRequest
from app.audit.pack.writer import write_pack
from app.audit.verify.bundle_writer import make_bundle
from app.settings import Settings
from app.wiring import open_service
from ledger.format import events as e
from ledger.format.envelope import Draft
from ledger.format.parts import Part
from onrecord import verifier
from projections.folds.document import fold_document
from tests.app.audit.pack.conftest import signed_again
from tests.app.audit.verify.test_bundle import unzip
from tests.released.test_golden import FORMAT, RELEASES, unpacked
from tests.test_platforms import run_without_posix


def test_it_runs_from_anywhere_and_imports_only_cryptography(quarter, tmp_path):
    tree = ast.parse(Path(verifier.__file__).read_text())
    modules = {x.module for x in ast.walk(tree) if isinstance(x, ast.ImportFrom)}
    modules |= {y.name for x in ast.walk(tree) if isinstance(x, ast.Import) for y in x.names}
    assert {x.partition(".")[0] for x in modules} - sys.stdlib_module_names == {"cryptography"}

    (tmp_path / "q.zip").write_bytes(quarter.pack)
    (tmp_path / "kept").write_text(quarter.closing, "utf-16", newline="\r\n")
    arguments = tmp_path / "q.zip", "--key", quarter.key, "--checkpoint", tmp_path / "kept"
    command = [sys.executable, "-I", shutil.copy(verifier.__file__, tmp_path), *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("Verified") and "Not checked: the HTML pages" in printed
    program = "from onrecord.__main__ import main; main()"
    assert json.loads(run_without_posix(program, "verify", *arguments, "--json"))["documents"] == 10


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_both_accept_a_releases_files_and_a_pack_of_its_ledger(release, tmp_path, verdicts):
    key = (release / "key.txt").read_text().strip()
    for path in release.glob("*.zip"):
        unpack = "--unpack", str(folder := tmp_path / path.stem)
        assert verdicts(path.read_bytes(), key, unpack=unpack)["verified"]
        assert (folder / "report.html").exists()
    request = PackRequest(since="2000-01-01", sample=100, seed="s", with_precedents=True)
    with open_service(Settings(home=unpacked(release, tmp_path / "home").parent)) as service:
        write_pack(service.ledger, service.signer, request, file := io.BytesIO())
    found = verdicts(file.getvalue(), key, [(release / "checkpoint.txt").read_text()])
    assert found["documents"] == len(json.loads((release / "facts.json").read_text()))


def test_both_refuse_a_bundle_that_its_signer_thinned(quarter, verdicts):
    harness = quarter.harness
    files = unzip(make_bundle(harness.ledger, harness.service.signer, quarter.corrected))
    file = f"parts/{harness.ledger.about(quarter.corrected)[0].event.file.commitment}"
    shorter = {
        "events.jsonl": b"".join(files["events.jsonl"].splitlines(keepends=True)[:-1]),
        "proofs.json": json.dumps(json.loads(files["proofs.json"])[:-1]).encode(),
    }
    changed = {"events.jsonl": files["events.jsonl"].replace(b'"call":0', b'"call":1')}
    for change in (shorter, changed, {file: None}, {file: files[file] + b"0"}):
        assert "does not verify" in verdicts(signed_again(harness, files | change), quarter.key)


def test_a_bundles_report_is_written_again_from_its_events(quarter, verdicts, tmp_path):
    harness = quarter.harness
    files = unzip(make_bundle(harness.ledger, harness.service.signer, quarter.corrected))
    forged = signed_again(harness, files | {"report.html": b"The total is 1.00."})
    verdicts(forged, quarter.key, unpack=("--unpack", str(tmp_path / "b")))
    assert "25.50" in (tmp_path / "b" / "report.html").read_text()
    assert "£20.00" in (tmp_path / "b" / "original").read_text()


@pytest.mark.parametrize("quorum", ["1", "0", "-1"])
def test_no_quorum_is_met_without_a_witness(quarter, tmp_path, quorum):
    (path := tmp_path / "q.zip").write_bytes(quarter.pack)
    assert verifier.main([str(path), "--key", quarter.key, "--quorum", quorum]) == 1


def test_the_routine_types_are_the_same_in_both_and_in_the_manual():
    assert set(verifier.ROUTINE) == period.ROUTINE
    paragraph = next(each for each in FORMAT.split("\n\n") if "**routine**" in each)
    assert {name for name in e.EVENT_TYPES if f"`{name}`" in paragraph} == period.ROUTINE


def random_history(rng):
    """Yields events in any order that the operations allow, and some that they do not."""
    ref, asked, on = Part.new("doc", b"").ref, [], {"document_id": "doc"}

    def findings():
        flags = rng.choice([(), (e.Flag(code="x"),)])
        return e.FindingsRef(part=Part.new("doc", b"").ref, flags=flags)

    yield e.DocumentReceived(**on, file=ref, label=ref)
    yield e.DocumentRead(**on, reader="r", reading=ref)
    for number in range(rng.randrange(14)):
        if not asked or rng.random() < 0.3:
            about = on | {"extraction_id": f"ext{number}"}
            asked.append({"about": about, "name": rng.choice("ab"), "state": "pending"})
            how = {"locale": None, "model": None, "candidate": rng.random() < 0.3, "rule": 1}
            asked[-1]["live"] = not how["candidate"]
            yield e.ExtractionRequested(
                **about, **how, extractor=asked[-1]["name"], extractor_version=number
            )
            continue
        one, merged = rng.choice(asked), rng.choice([None, findings()])
        parsed = one["about"] | {"parser_version": 1, "findings": findings(), "merged": merged}
        reviewed = on | {"extractor": one["name"], "findings": findings(), "reason": ref}
        failed = e.ExtractionFailed(**one["about"], attempt=None, code="x", detail=None)
        choices = {
            "pending": [("done", e.ExtractionConcluded(**parsed, attempt="t")), ("failed", failed)],
            "failed": [("done", e.ExtractionReparsed(**parsed, changed=True))],
            "done": [
                ("done", e.ExtractionReparsed(**parsed, changed=rng.random() < 0.5)),
                ("done", e.ExtractionPromoted(**one["about"], reason=ref, merged=merged)),
            ],
        }[one["state"]]
        others = [e.KindDecided(**on, extractor=rng.choice("ab"), decided_by="person", reason=ref)]
        if one["live"]:
            others += [
                e.ApprovalRevoked(**reviewed),
                e.FieldsCorrected(**reviewed, terms=ref, fields=()),
            ]
        one["state"], event = rng.choice([*choices * 2, (one["state"], rng.choice(others))])
        yield event


def test_both_fold_any_history_to_the_same_conclusions():
    rng, outcomes = random.Random(1), set()
    for _ in range(500):
        drafts = enumerate(map(Draft.of, random_history(rng)))
        envelopes = [draft.seal(n, 0, "", "actor", "") for n, draft in drafts]
        expected = [
            (
                x.extractor,
                (now := x.current).status,
                now.extraction.id,
                now.findings and now.findings.part.commitment,
            )
            for x in tables.conclusions_of(fold_document(envelopes))
        ]
        _, found = verifier.conclude([json.loads(each.raw) for each in envelopes])
        assert expected == [
            (
                name,
                x["outcome"],
                x["from"]["extraction_id"],
                x["findings"] and x["findings"]["part"]["commitment"],
            )
            for name, x in found.items()
        ]
        outcomes |= {each[1] for each in expected}
    assert len(outcomes) == 4
