import csv
import io
import json
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import structlog

from app.audit.pack.terms import PackRequest
from app.audit.pack.writer import write_pack
from app.audit.verify.bundle import digests
from app.cli.main import run
from app.records.documents import retention
from app.records.documents.conclude import record_failure
from app.records.documents.refusals import recording_refusal
from onrecord import verifier
from onrecord.proofs.notes import Note
from tests.app.audit.verify.test_bundle import zip_files
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.intake.files import archive
from tests.app.records.intake.conftest import Inbox
from tests.harness import ANSWER, TEXT, open_harness, refused
from tests.ledger.clocks import clocks_off_by


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).date().isoformat()


def bill(harness, total, **label):
    return harness.extract(TEXT.replace("9.00", total), ANSWER | {"total": total}, **label)


def pack_of(harness, **terms):
    request = PackRequest(**{"since": days_ago(60), "sample": 3, "seed": "seed"} | terms)
    write_pack(harness.ledger, harness.service.signer, request, file := io.BytesIO())
    return file.getvalue()


def rows(files, name):
    return list(csv.DictReader(io.StringIO(files[name].decode("utf-8-sig"))))


def signed_again(harness, files, **claims):
    """Signs for changed files, as an operator who holds the key can."""
    files = {name: data for name, data in files.items() if data is not None}
    header, body = Note.from_text(files.pop("statement.txt").decode()).text.splitlines()
    statement = json.loads(body) | {"files": digests(files)} | claims
    note = harness.service.signer.sign(f"{header}\n{json.dumps(statement)}")
    return zip_files(files | {"statement.txt": note})


@pytest.fixture
def verdicts(tmp_path, capsys):
    """Gives a file to `onrecord verify` and to the one-file verifier, which must agree."""

    def both(data, key, checkpoints=(), proofs=(), more=(), unpack=()):
        (path := tmp_path / "given.zip").write_bytes(data)
        arguments = [str(path), "--key", key, *more]
        for flag, texts in (("--checkpoint", checkpoints), ("--proof", proofs)):
            for number, text in enumerate(texts):
                (saved := tmp_path / f"{flag[2:]}{number}").write_text(text)
                arguments += [flag, str(saved)]
        status = run(["verify", *arguments, *unpack, "--json"])
        found = json.loads(capsys.readouterr().out)
        assert verifier.main(arguments) == status, (found, capsys.readouterr().out)
        capsys.readouterr()
        return found["error"]["detail"] if status else found

    yield both
    structlog.reset_defaults()


@pytest.fixture(scope="package")
def quarter(tmp_path_factory, tiny):
    """A ledger with a period from 60 to 30 days ago, and documents before and after it."""
    with ExitStack() as stack:
        q = SimpleNamespace()
        with clocks_off_by(timedelta(days=-100)):
            q.harness = h = stack.enter_context(open_harness(tmp_path_factory.mktemp("q"), tiny))
            signer, inbox = h.service.signer, Inbox(h)
            q.first_key, q.ancient = signer.verifier_key(), signer.checkpoint()
            q.key = signer.rotate(h.actor)
            q.before = bill(h, "£1000.00")
            q.opening = signer.checkpoint()
        with clocks_off_by(timedelta(days=-50)):
            q.small, q.large = bill(h, "£9.00"), bill(h, "£700.00", file_name="<b>big</b>.txt")
            q.corrected, q.euros = bill(h, "£20.00"), bill(h, "€5.25")
            q.withdrawn, q.erased = bill(h, "£40.00"), bill(h, "£80.00")
            q.pending, q.failed = h.send().document_id, (job := h.send()).document_id
            record_failure(h.ledger, job, "engine_failed", "It broke.")
            q.parent, q.child = inbox.receive(archive({"a.txt": "A note", "empty.txt": ""}))
            h.correct(q.corrected, total="£25.50", shop="=1+1")
            retention.withdraw(h.ledger, q.withdrawn, "A copy.", actor=h.actor)
            retention.place_hold(h.ledger, q.before, "Dispute.", actor=h.actor)
            with refused("empty"), recording_refusal(h.ledger, h.actor):
                h.send("")
        q.after = bill(h, "£3000.00")
        h.erase(q.erased)
        h.correct(q.after, total="£1.00")
        q.closing = signer.checkpoint()
        q.terms = {"until": days_ago(30), "checkpoints": (q.opening,)}
        q.pack = pack_of(h, **q.terms)
        yield q
