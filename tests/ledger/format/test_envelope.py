import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.format import envelope as envelope_module
from ledger.format.canonical import canonical_json
from ledger.format.envelope import NO_PREVIOUS, Draft, Envelope, part_refs
from ledger.format.events import PrincipalRevoked
from ledger.format.parts import Part, PartRef
from ledger.format.value import Value
from onrecord.errors import LedgerError

TIME = "2025-03-04T05:06:07.000000Z"


def sealed(principal="p", actor="clerk"):
    event = PrincipalRevoked(principal_id=principal)
    return Draft.of(event).seal(0, 0, TIME, actor, NO_PREVIOUS)


def altered(**changes):
    return canonical_json(json.loads(sealed().raw) | changes)


def test_the_bytes_of_an_envelope_are_fixed():
    assert sealed("é\n").raw.decode() == (
        '{"actor":"clerk","data":{"principal_id":"é\\n"},"format":1,"position":0,'
        f'"previous":"{"0" * 64}","stream":"principals","stream_version":0,'
        f'"subject":"principals","time":"{TIME}","type":"PrincipalRevoked","type_version":1}}'
    )


@given(st.text(), st.text())
def test_any_text_survives(principal, actor):
    envelope = sealed(principal, actor)
    assert Envelope.from_bytes(envelope.raw) == envelope
    assert canonical_json(json.loads(envelope.raw)) == envelope.raw


def test_parts_are_found_at_any_depth():
    class Nest(Value):
        one: PartRef | None
        many: tuple[PartRef, ...] = ()
        named: dict[str, "list[Nest]"]

    a, b, c = (Part.new("owner", b"").ref for _ in range(3))
    nest = Nest(one=None, many=(a, b, a), named={"x": [Nest(one=c, named={})]})
    assert part_refs(nest) == (a, b, c)


@pytest.mark.parametrize(
    "changes", [{"format": 2, "novel": 1}, {"type": "DocumentShredded"}, {"type_version": 2}]
)
def test_a_newer_programs_envelope_is_refused(changes):
    with pytest.raises(LedgerError, match="Upgrade") as caught:
        Envelope.from_bytes(altered(**changes))
    assert caught.value.code == "ledger_too_new"


@pytest.mark.parametrize(
    "raw",
    [
        *(b"", b"[]", b"7", b"\xff", b"[" * 100_000, sealed().raw[:-1], sealed().raw.decode()),
        *(altered(position="0"), altered(time="today"), altered(data={}), altered(subject="x")),
    ],
    ids=range(11),
)
def test_a_malformed_envelope_is_refused(raw):
    with pytest.raises(LedgerError) as caught:
        Envelope.from_bytes(raw)
    assert caught.value.code == "damaged"


def test_an_older_event_is_upcast_and_keeps_its_bytes(monkeypatch):
    raw = altered(data={"who": "p"})
    monkeypatch.setattr(PrincipalRevoked, "type_version", 2)
    monkeypatch.setattr(envelope_module, "_TYPE_BY_SUFFIX", {})
    upcasts = {("PrincipalRevoked", 1): lambda data: {"principal_id": data["who"]}}
    monkeypatch.setattr(envelope_module, "UPCASTS", upcasts)
    envelope = Envelope.from_bytes(raw)
    assert (envelope.event.principal_id, envelope.type_version, envelope.raw) == ("p", 1, raw)


def test_published_canonical_json(test_data):
    inputs = sorted((test_data / "vectors/rfc8785/input").iterdir())
    assert len(inputs) == 6
    for file in inputs:
        expected = (file.parent.parent / "output" / file.name).read_bytes()
        assert canonical_json(json.loads(file.read_bytes())) == expected, file


def test_numbers_are_written_as_ecmascript_writes_them():
    numbers = [-0.0, 100.0, 1e20, 1e21, 1e-6, 9.5e-7, -5e-324, 0.1 + 0.2]
    expected = b"[0,100,100000000000000000000,1e+21,0.000001,9.5e-7,-5e-324,0.30000000000000004]"
    assert canonical_json(numbers) == expected


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 2**53, "\ud83e", b""])
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises(ValueError):
        canonical_json([value])
