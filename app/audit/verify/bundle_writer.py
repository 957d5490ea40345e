"""Writes a bundle: all that an auditor needs to check one document offline."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace

from app.audit.explain.attested import find_attested
from app.audit.explain.explain import explain_record, prove_conclusions, prove_inclusion
from app.audit.explain.report import render_report
from app.audit.verify import archive, bundle
from app.audit.verify.bundle import Statement
from app.audit.verify.links import CONSISTENCY, Consistencies, prove_consistency
from app.state.intake import ancestors, examples_used
from app.state.record import CATALOGS, DocumentRecord, load_record
from ledger.attest import export
from ledger.format import events as e
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope
from ledger.signing.signer import CheckpointSigner
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree
from onrecord.proofs import attestations
from onrecord.proofs.notes import read_checkpoint


def make_bundle(
    ledger: Ledger,
    signer: CheckpointSigner,
    document_id: str,
    *,
    with_precedents: bool = False,
    old_sizes: Sequence[int] = (),
) -> bytes:
    """`old_sizes` are those of the auditor's checkpoints, which it is to carry proofs from."""
    signed, key = signer.attested_checkpoint(), signer.verifier_key()
    size = read_checkpoint(signed)[1].size
    record = load_record(ledger, document_id, size - 1)
    envelopes = relevant_events(ledger, record)
    parts = ledger.parts(ref for envelope in envelopes for ref in envelope.parts)
    others = set() if with_precedents else record.precedents
    withheld = {ref.owner for ref in parts if ref.owner in others}
    withheld |= {each.document_id for each in examples_used(record.document, record.contents)}
    # A parent's parts hold the siblings, so only its events show where the document came from.
    for parent in ancestors(ledger, record.document):
        envelopes += (each for each in parent.envelopes if each.position < size)
        withheld.add(parent.id)
    envelopes.sort(key=lambda envelope: envelope.position)
    parts = {ref: part for ref, part in parts.items() if ref.owner not in others}

    # The report is written from the bundle's own parts, so it can show nothing that is withheld.
    tree = Tree(ledger)
    shown = replace(record, contents=Contents(lambda _: parts))
    proofs = [prove_inclusion(tree, envelope, size) for envelope in envelopes]
    explanation = explain_record(shown, prove_conclusions(tree, shown))
    own = record.document.envelopes
    explanation = explanation.model_copy(update={"attested": find_attested(ledger, own, size)})
    files = {
        archive.REPORT: render_report(shown, explanation, signed, key),
        archive.CHECKPOINT: signed.encode(),
        archive.EVENTS: b"".join(envelope.raw + b"\n" for envelope in envelopes),
        archive.PROOFS: archive.Inclusions.dump_json(proofs),
        **{archive.part_name(ref): part.salt + part.content for ref, part in parts.items()},
    }
    if attested := export.for_events(ledger, (each.position for each in own), size):
        files[attestations.FILE] = attested
    if old_sizes:
        links = [prove_consistency(ledger, old_size, size) for old_size in old_sizes]
        files[CONSISTENCY] = Consistencies.dump_json(links)
    statement = Statement(
        document_id=document_id,
        tree_size=size,
        key=key,
        stream_heads=bundle.stream_heads(record.document.envelopes),
        withheld=tuple(sorted(withheld)),
        files=bundle.digests(files),
    )
    text = f"{bundle.HEADER}\n{statement.model_dump_json()}"
    files[archive.STATEMENT] = signer.sign(text).encode()
    data = _zip(files)
    # Verify it now: a concurrent erasure or key rotation would have made it invalid.
    bundle.open_bundle(data)
    return data


def relevant_events(ledger: Ledger, record: DocumentRecord) -> list[Envelope]:
    """Returns the document's events, the catalog events that they refer to, and key rotations."""
    document = record.document
    actors = {envelope.actor for envelope in document.envelopes}
    versions = {
        (x.request.extractor, x.request.extractor_version) for x in document.extractions.values()
    }
    engines = {call.event.engine_id for x in document.extractions.values() for call in x.calls}
    if asked := document.intake.classification:
        engines |= {call.event.engine_id for call in asked.calls}
    calls = (call.event for x in document.extractions.values() for call in x.calls)
    heads = {call.head_id for call in calls if isinstance(call, e.HeadAnswered)}
    engines |= {record.heads[id_].fitted.event.engine_id for id_ in heads}
    weights = {record.engines[id_].registered.event.weights for id_ in engines}

    def relevant(event: e.Event) -> bool:
        match event:
            case e.ExtractorEvent():
                return (event.name, event.version) in versions
            case e.ControlsSet():
                return event.name in document.by_extractor
            case e.EngineRegistered() | e.EngineProbed():
                return event.engine_id in engines
            case e.ModelRetired():
                return event.weights in weights
            case e.HeadEvent() | e.HeadErased():
                return event.head_id in heads
            case e.PrincipalEvent():
                return event.principal_id in actors
        return isinstance(event, e.SigningKeyRotated)

    catalogs = ledger.about_many([*CATALOGS, e.SIGNERS, *heads], through=record.position).values()
    named = (envelope for catalog in catalogs for envelope in catalog if relevant(envelope.event))
    return sorted([*document.envelopes, *named], key=lambda envelope: envelope.position)


def _zip(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in files.items():
            zipped.writestr(name, data)
    return buffer.getvalue()
