"""An operator who holds the database and the signing key. Both verifiers must catch them."""

import io
import json
from datetime import timedelta
from pathlib import Path

import pytest

from app.audit.pack import writer
from app.audit.pack.period import Period
from app.audit.pack.reader import verify_pack
from app.audit.pack.terms import PackRequest
from app.audit.verify.bundle_writer import make_bundle
from app.audit.verify.links import prove_consistency
from app.records.clock import reset_clock
from ledger.format.envelope import Draft, Envelope
from ledger.format.events import UploadRefused
from onrecord.proofs.notes import SigningKey, read_checkpoint
from tests.app.audit.pack.conftest import bill, days_ago, pack_of, signed_again
from tests.app.audit.verify.test_bundle import unzip, zip_files
from tests.app.witness.peers import own_witness
from tests.app.witness.test_operator import cover_tracks
from tests.harness import refused
from tests.ledger.clocks import clocks_off_by
from tests.ledger.facts import cut, drop_triggers


def flipped(data):
    at = len(data) // 2
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] if data else b"x"


def without(data, document_id):
    return b"".join(x for x in data.splitlines(keepends=True) if document_id.encode() not in x)


def size_of(checkpoint):
    return read_checkpoint(checkpoint)[1].size


def some_names(files):
    """All but the parts, and one of those."""
    return [x for x in files if not x.startswith("parts/")] + [
        min(x for x in files if "parts/" in x)
    ]


@pytest.fixture(scope="module")
def bundle(quarter):
    return make_bundle(quarter.harness.ledger, quarter.harness.service.signer, quarter.corrected)


def test_any_file_that_is_changed_dropped_or_added_fails(quarter, bundle, verdicts):
    for data in (quarter.pack, bundle):
        files = unzip(data)
        assert verdicts(zip_files(files), quarter.key)["verified"]
        for name in some_names(files):
            assert "does not verify" in verdicts(
                zip_files(files | {name: flipped(files[name])}), quarter.key
            )
            rest = {other: each for other, each in files.items() if other != name}
            assert "does not verify" in verdicts(zip_files(rest), quarter.key)
        assert "added" in verdicts(zip_files(files | {"a.txt": b""}), quarter.key)
        stranger = SigningKey.new(quarter.key.partition("+")[0]).verifier.to_text()
        assert "does not verify" in verdicts(data, stranger)


def test_it_fails_even_if_the_operator_signs_for_it(quarter, verdicts):
    files, harness = unzip(quarter.pack), quarter.harness
    assert verdicts(signed_again(harness, files), quarter.key)["verified"]
    pages = [name for name in files if name.endswith(".html")]
    for name in {*some_names(files)} - {"statement.txt", *pages}:
        changed = flipped(files[name]) if name != "proofs.json" else b"[]"
        assert "does not verify" in verdicts(
            signed_again(harness, files | {name: changed}), quarter.key
        ), name
        if not name.startswith("parts/"):
            assert "does not verify" in verdicts(
                signed_again(harness, files | {name: None}), quarter.key
            ), name


def test_a_changed_page_fails_unless_the_auditor_unpacks_their_own(quarter, tmp_path):
    """Only onrecord can render pages, as the one-file verifier says."""
    files = unzip(quarter.pack)
    forged = files | {"report.html": files["report.html"].replace(b"734.50", b"34.50")}
    for changed in (forged, files | {"sample/1.html": b""}):
        with refused("invalid_pack"):
            data = signed_again(quarter.harness, changed)
            verify_pack(io.BytesIO(data), unpack_to=tmp_path / "q")
    file = io.BytesIO(signed_again(quarter.harness, forged, renderer="another version"))
    with refused("invalid_pack") as caught:
        verify_pack(file)
    assert "--unpack" in caught.value.detail
    assert "Do not open the pages" in verify_pack(file, unpack_to=tmp_path / "q").caveats[-1]
    assert (tmp_path / "q" / "report.html").read_bytes() == files["report.html"]


@pytest.mark.parametrize(
    "change",
    [{"report.html": None}, {"sample/2.html": None}, {"sample/9.html": b""}, {"a.json": b""}],
)
def test_no_version_excuses_a_page_that_is_dropped_or_a_file_that_is_added(
    quarter, verdicts, change
):
    data = signed_again(quarter.harness, unzip(quarter.pack) | change, renderer="another version")
    assert "does not verify" in verdicts(data, quarter.key)


def test_a_period_that_only_prints_the_same_hides_no_day(quarter, verdicts, monkeypatch):
    """As text, a time with a space for its T is before every event of that day."""
    honest = PackRequest(since=days_ago(60), until=days_ago(50), sample=0, seed="s").terms()
    forged = honest.model_copy(update={"until": honest.until.replace("T", " ")})
    with monkeypatch.context() as patch:
        patch.setattr(PackRequest, "terms", lambda _: forged)
        data = pack_of(quarter.harness)
    assert quarter.large.encode() not in unzip(data)["population.csv"]
    assert "does not verify" in verdicts(data, quarter.key)


def test_an_events_time_has_one_spelling(harness, verdicts, monkeypatch):
    seal, parse = Draft.seal, Envelope.from_bytes

    def misspell(draft, position, version, time, *more, **named):
        return seal(draft, position, version, f"{time}?", *more, **named)

    def overlook(raw):
        return parse(raw.replace(b'Z?"', b'Z"'))._replace(raw=raw)

    with monkeypatch.context() as patch:
        patch.setattr(Draft, "seal", misspell)
        patch.setattr(Envelope, "from_bytes", overlook)
        harness.ledger.append([UploadRefused(code="empty")], actor=harness.actor)
        data, key = pack_of(harness), harness.service.signer.verifier_key()
    assert "time (String should match" in verdicts(data, key)


def test_a_seed_that_only_prints_the_same_fails(quarter, verdicts):
    assert verdicts(quarter.pack, quarter.key, more=("--seed", "seed"))["verified"]
    steered = pack_of(quarter.harness, seed="seed ")
    assert "from the seed 'seed '" in verdicts(steered, quarter.key, more=("--seed", "seed"))


def test_a_document_cannot_be_left_out_of_the_tables_or_the_events(quarter, verdicts, monkeypatch):
    q, files = quarter, unzip(quarter.pack)
    shorter = {"period.jsonl": without(files["period.jsonl"], q.large)}
    assert "is missing" in verdicts(signed_again(q.harness, files | shorter), q.key)

    with monkeypatch.context() as patch:
        is_member = Period._is_member
        patch.setattr(Period, "_is_member", lambda p, id_: id_ != q.large and is_member(p, id_))
        blind = (
            pack_of(q.harness, **q.terms),
            pack_of(q.harness, schedule=False, sample=0, **q.terms),
        )
    assert f"values of {q.large} are missing" in verdicts(blind[0], q.key)
    assert "is not what its events give" in verdicts(blind[1], q.key)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_anchor", lambda *_: q.harness.ledger.about(q.euros)[0].position)
        patch.setattr(Period, "_check", lambda *_: None)
        late = pack_of(q.harness)
    assert "starts inside the period" in verdicts(late, q.key)


def test_the_sample_cannot_be_chosen_or_thinned(quarter, verdicts):
    files = unzip(pack_of(quarter.harness, **quarter.terms | {"seed": "the operator's own"}))
    claimed = json.loads(unzip(quarter.pack)["statement.txt"].split(b"\n")[1])["terms"]
    assert "does not verify" in verdicts(
        signed_again(quarter.harness, files, terms=claimed), quarter.key
    )

    files = unzip(pack_of(quarter.harness, sample=50, **quarter.terms))
    file = quarter.harness.ledger.about(quarter.large)[0].event.file
    thinned = signed_again(quarter.harness, files | {f"parts/{file.commitment}": None})
    assert "no erasure accounts for it" in verdicts(thinned, quarter.key)


def test_a_ledger_rewritten_without_a_document_contradicts_a_kept_checkpoint(harness, verdicts):
    signer, first = harness.service.signer, bill(harness, "1.00")
    size, _ = harness.ledger.size(), bill(harness, "900.00")
    kept, key = signer.checkpoint(), signer.verifier_key()
    drop_triggers(harness.ledger)
    cut(harness.ledger, size)
    cover_tracks(harness)
    assert "cannot be linked" in verdicts(pack_of(harness), key, [kept])

    bill(harness, "2.00"), bill(harness, "3.00")
    assert verdicts(data := pack_of(harness), key)["documents"] == 3
    assert "two histories" in verdicts(data, key, [kept])
    linked = make_bundle(harness.ledger, signer, first, old_sizes=[size_of(kept)])
    assert "two histories" in verdicts(linked, key, [kept])
    with refused("verification_failed"):
        pack_of(harness, checkpoints=(kept,))


def test_resetting_the_clock_to_before_the_period_hides_nothing(harness, verdicts, monkeypatch):
    opening, key = harness.service.signer.checkpoint(), harness.service.signer.verifier_key()
    with clocks_off_by(timedelta(days=10)):
        hidden = bill(harness, "900.00")
    reset_clock(harness.ledger, "It ran fast, honestly.", actor=harness.actor)
    assert verdicts(pack_of(harness, since=days_ago(-5)), key, [opening])["sample"] == [hidden]

    monkeypatch.setattr(writer, "_anchor", lambda *_: harness.head)
    data = pack_of(harness, since=days_ago(-5))
    assert "cannot be linked" in verdicts(data, key, [opening])
    proof = prove_consistency(harness.ledger, size_of(opening), None).model_dump_json()
    assert "rests on the operator's clock" in verdicts(data, key, [opening], [proof])["caveats"][0]


def test_checkpoints_of_other_sizes_are_linked_by_proofs(onrecord, harness, verdicts):
    signer, document_id = harness.service.signer, bill(harness, "1.00")
    Path("old").write_text(old := signer.checkpoint())
    with clocks_off_by(timedelta(days=1)):
        harness.send()
    with clocks_off_by(timedelta(days=10)):
        harness.send()
    key, terms = signer.verifier_key(), ("--since", days_ago(-5), "--sample", 1, "--seed", "s")
    for name, command in {"b": ("bundle", document_id), "p": ("pack", *terms)}.items():
        onrecord(*command, "-o", f"{name}.zip")
        onrecord(*command, "-o", f"{name}-linked.zip", "--checkpoint", "old")
    same = signer.checkpoint()
    harness.send()
    Path("new").write_text(new := signer.checkpoint())

    for name in "bp":
        data = Path(f"{name}.zip").read_bytes()
        assert verdicts(data, key, [same])["checkpoints"] == 1
        assert verdicts(Path(f"{name}-linked.zip").read_bytes(), key, [old])["verified"]
        assert "cannot be linked" in verdicts(data, key, [old])
        proofs = [
            onrecord("prove", "--checkpoint", x, "--to", f"{name}.zip").out for x in ("old", "new")
        ]
        caveats = verdicts(data, key, [old, new], proofs)["caveats"]
        assert "shows nothing of what happened in between" in caveats[0]
        unsigned = same[:-10] + ("A" if same[-10] != "A" else "B") + same[-9:]
        assert "signature" in verdicts(data, key, [unsigned])


def test_a_witness_must_have_cosigned_all_of_it(onrecord, harness, verdicts, tmp_path, monkeypatch):
    document_id, key = bill(harness, "1.00"), harness.service.signer.verifier_key()
    commands = ("bundle", document_id), ("pack", "--since", days_ago(1), "--sample=1", "--seed=s")

    def made(command):
        onrecord(*command, "-o", "made.zip")
        return Path("made.zip").read_bytes()

    with own_witness(tmp_path / "w.db", key) as witness:
        monkeypatch.setenv("ONRECORD_WITNESSES", witness.setting)
        policy = "--witness", witness.key
        for data in map(made, commands):
            assert "no later than" in verdicts(data, key, more=policy)["attested"]["summary"]
            files = unzip(data)
            line = json.loads(files["attestations.jsonl"].splitlines()[-1])
            note = line["checkpoint"]
            line["checkpoint"] = note[:-10] + ("A" if note[-10] != "A" else "B") + note[-9:]
            forged = signed_again(
                harness, files | {"attestations.jsonl": json.dumps(line).encode()}
            )
            assert "does not match" in verdicts(forged, key, more=policy)
    monkeypatch.delenv("ONRECORD_WITNESSES")
    harness.correct(document_id, total="2.00")
    for data in map(made, commands):
        assert "not attested" in verdicts(data, key, more=policy)
