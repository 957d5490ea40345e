from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.errors import OnrecordError, VerificationError
from onrecord.proofs import merkle
from onrecord.proofs.attestations import AttestedCheckpoint, read_attestations
from onrecord.proofs.cosignatures import WitnessKey, cosign
from onrecord.proofs.notes import Checkpoint, Note, Signature, SigningKey
from onrecord.proofs.policy import Policy, assess
from onrecord.proofs.timeline import Attestation, Timeline, date_events

START = datetime(2025, 1, 1, tzinfo=UTC)
LOG = SigningKey("log", bytes(32))
A, B, C = (SigningKey(name, name.encode() * 32) for name in "abc")
KEYS = tuple(map(WitnessKey.of, (A, B, C)))
LEAVES = [merkle.leaf_hash(bytes([number])) for number in range(6)]


def day(number):
    return START + timedelta(days=number)


def cosigned(size, when, *witnesses, origin="log"):
    text = Checkpoint(origin, size, merkle.root(LEAVES[:size])).to_text()
    signatures = (LOG.sign(text), *(cosign(each, text, day(when)) for each in witnesses))
    return AttestedCheckpoint(Note(text, signatures))


def events(*days):
    return [(position, day(when).isoformat()) for position, when in enumerate(days)]


def test_a_quorum_dates_an_event_by_its_last_member():
    attested = [cosigned(2, 0, A), cosigned(3, 0.25, B), cosigned(3, 0.5, A)]
    found = assess(attested, "log", events(0, 0), Policy(KEYS, quorum=2))
    assert found.summary == (
        f"Recorded no later than 2025-01-01 06:00:00 UTC, according to {KEYS[0]} and {KEYS[1]}."
    )
    assert (found.events_witnessed, found.caveats) == (3, ())
    with pytest.raises(VerificationError, match="3 of the given witnesses"):
        assess(attested, "log", events(0, 0), Policy(KEYS))


def test_one_witness_counts_once_however_often_it_signs():
    with pytest.raises(VerificationError):
        assess([cosigned(2, 0, A, A), cosigned(3, 0, A)], "log", events(0), Policy(KEYS, 2))
    with pytest.raises(OnrecordError, match="twice"):
        Policy((KEYS[0], WitnessKey("alias", KEYS[0].public)))


def test_a_cosignature_under_another_origin_does_not_rule_out_a_fork():
    with pytest.raises(VerificationError):
        assess([cosigned(2, 0, A, origin="other")], "log", events(0), Policy(KEYS[:1]))


def test_lag_fails_unless_allowed_and_silence_always_does():
    lenient = Policy(KEYS[:1], allow_lag=True)
    with pytest.raises(VerificationError) as caught:
        assess([cosigned(2, 0, A)], "log", events(0, 0, 0), Policy(KEYS[:1]))
    assert caught.value.position == 2
    found = assess([cosigned(2, 0, A)], "log", events(0, 0, 0), lenient)
    assert found.summary.startswith("Events up to 1 ") and "position 2" in found.caveats[0]
    with pytest.raises(VerificationError):
        assess([cosigned(2, 0, B)], "log", events(0), lenient)


def test_an_untrusted_witness_cannot_excuse_a_late_event():
    attested = [cosigned(1, 0, A), cosigned(3, 0, B), cosigned(4, 200, A)]
    times = events(0, 0, 1, 200)
    [run] = assess(attested, "log", times, Policy(KEYS[:1])).misdated
    assert (run.first, run.last) == (1, 2) and "backdated" in run.describe()
    assert "200 days before" in run.describe()
    with pytest.raises(VerificationError, match="backdated"):
        assess(attested, "log", times, Policy(KEYS[:1], max_delay=timedelta(days=199.5)))


def test_an_event_dated_after_its_attestation_is_named_though_time_goes_back():
    [run] = assess([cosigned(3, 0, A)], "log", events(0, 30, 0), Policy(KEYS[:1])).misdated
    assert (run.first, run.last) == (1, 1) and "postdated" in run.describe()


def test_a_cosignatures_time_cannot_be_changed():
    note = cosigned(2, 200, A).note
    real = note.signatures[1]
    earlier = Signature(real.name, real.key_id, int(START.timestamp()).to_bytes(8) + real.value[8:])
    attested = [AttestedCheckpoint(Note(note.text, (earlier,)))]
    unchecked = assess(attested, "log", events(0))
    assert not unchecked.checked and "unchecked" in unchecked.caveats[0]
    with pytest.raises(OnrecordError, match="does not match"):
        assess(attested, "log", events(0), Policy(KEYS[:1]))


def test_a_file_yields_only_checkpoints_that_lead_to_its_own():
    head = cosigned(6, 0).checkpoint
    proof = [merkle.root(LEAVES[s.start : s.stop]) for s in merkle.consistency_path(3, 6)]
    line = cosigned(3, 0, A).to_line(proof)
    assert list(read_attestations(line, head)) == [cosigned(3, 0, A)]
    for bad in (cosigned(2, 0, A).to_line(proof), line[:-9], b"[]", b'{"checkpoint": 1}'):
        with pytest.raises(OnrecordError):
            list(read_attestations(bad, head))


claims = st.tuples(st.integers(1, 8), st.integers(0, 9), st.sampled_from("abcT"))


@given(st.lists(claims, max_size=12), st.integers(1, 3))
def test_an_event_is_dated_by_the_first_day_on_which_the_policy_held(claims, quorum):
    def holds(position, when):
        names = {by for size, time, by in claims if size > position and time <= when}
        return "T" in names or len(names) >= quorum

    kinds = dict.fromkeys("abc", "witness") | {"T": "timestamp"}
    timeline = Timeline([Attestation(s, day(t), by, kinds[by]) for s, t, by in claims], quorum)
    for count in range(1, 9):
        expected = next((day(when) for when in range(10) if holds(count - 1, when)), None)
        dating = date_events(timeline, events(*[0] * count))
        assert (dating.first_unattested is None) == (expected is not None)
        if expected:
            assert dating.last_attested[1].time == expected
