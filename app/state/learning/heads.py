"""Read models of heads: what each learned from, how it measured, and whether it is in use."""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import JsonValue
from sqlalchemy import bindparam, select

from app.state.catalog import Retirement, view_retirement
from app.state.record import load_document
from ledger.database.connections import read_transaction
from ledger.database.id_lists import is_among, pack_ids
from ledger.format.contents import Contents
from ledger.format.events import ENGINES, EXTRACTORS, HEADS
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import KnownEngine, fold_engines, fold_extractors
from projections.folds.heads import KnownHead, fold_heads
from projections.runner import catch_up
from projections.tables import precedents

# With fewer documents to compare on, one lucky answer would decide.
MIN_COMPARED = 3

Standing = Literal["in_use", "no_better", "superseded", "document_gone", "retired", "erased"]

# A document has this row while it is active and its review stands.
_STANDING = select(precedents.c.document_id).where(
    is_among(precedents.c.document_id, "ids"), precedents.c.extractor == bindparam("extractor")
)


class LearnedDocument(Value):
    document_id: str
    revision: int
    """The position of the review that it was learned from."""


class HeadFigures(Value):
    """How one field's head did on reviewed documents that it had not seen."""

    field: str
    documents: int
    right: int
    compared: int
    """The documents among those on which the field was also answered with no head."""
    head_right: int
    generation_right: int
    """Both among the compared documents."""
    used: bool


class Lineage(Value):
    """Everything about a head but its weights. It holds nothing of a document's content."""

    layers: tuple[int, ...]
    settings: dict[str, JsonValue]
    documents: tuple[LearnedDocument, ...]
    figures: tuple[HeadFigures, ...]
    agreement: float = 1.0
    """By how much generation's agreement multiplied the odds that a doubted answer was right."""


class HeadView(Lineage):
    head_id: str
    extractor: str
    extractor_version: int
    fields: tuple[str, ...]
    """The fields that it answers."""
    engine_id: str
    model: str
    numerics_version: int
    position: int
    fitted_at: str
    actor_id: str
    retired: Retirement | None

    @property
    def summary(self) -> str:
        figures = "; ".join(
            f"{each.field} right on {each.head_right} of {each.compared}, "
            f"against generation's {each.generation_right}"
            for each in self.figures
            if each.used
        )
        fitted = f"fitted on {self.fitted_at[:10]} to {len(self.documents):,} reviewed documents"
        return f"{self.head_id}, {fitted}. Cross-validated: {figures}"


class HeadStatus(HeadView):
    standing: Standing
    gone: tuple[str, ...]
    """The documents that it learned from and that have since been withdrawn or erased."""


def lineage_of(head: KnownHead, contents: Contents) -> Lineage:
    return contents.require(head.fitted.event.lineage, Lineage)


def view_head(head: KnownHead, engines: Mapping[str, KnownEngine], contents: Contents) -> HeadView:
    event = head.fitted.event
    return HeadView(
        **dict(lineage_of(head, contents)),
        head_id=head.id,
        extractor=event.extractor,
        extractor_version=event.extractor_version,
        fields=event.fields,
        engine_id=event.engine_id,
        model=engines[event.engine_id].registered.event.model,
        numerics_version=event.numerics_version,
        position=head.fitted.position,
        fitted_at=head.fitted.time,
        actor_id=head.fitted.actor,
        retired=view_retirement(head.retired, contents),
    )


def gone_documents(ledger: Ledger, head: KnownHead, contents: Contents) -> list[str]:
    """Those it learned from that are withdrawn or erased, or whose approval is revoked.

    Asked at each use, so a head is out of use from the moment that a document goes.
    """
    catch_up(ledger)
    ids = {each.document_id for each in lineage_of(head, contents).documents}
    asked = {"ids": pack_ids(ids), "extractor": head.fitted.event.extractor}
    with read_transaction(ledger.database) as connection:
        return sorted(ids.difference(connection.scalars(_STANDING, asked)))


def newest_heads(heads: Iterable[KnownHead]) -> list[KnownHead]:
    """The last head of each extractor version and model, whatever its numerics version."""
    newest = {(head.extractor_version, head.fitted.event.model_weights): head for head in heads}
    return list(newest.values())


def usable_heads(
    ledger: Ledger, heads: Mapping[str, KnownHead], version_id: str, contents: Contents
) -> list[KnownHead]:
    """At most one for each model. An older head never comes back into use."""
    return [
        head
        for head in newest_heads(h for h in heads.values() if h.extractor_version == version_id)
        if head.fitted.event.fields
        and not head.retired
        and not gone_documents(ledger, head, contents)
    ]


def find_head(heads: Mapping[str, KnownHead], head_id: str) -> KnownHead:
    if head_id not in heads:
        detail = f"There is no head {head_id!r}. `onrecord heads list` shows those on record."
        raise RefusalError(Code.UNKNOWN_HEAD, detail)
    return heads[head_id]


def learned_from(ledger: Ledger, document_id: str) -> list[str]:
    """The ids of the heads that learned from a document, and whose weights are still stored."""
    load_document(ledger, document_id)
    heads, contents = fold_heads(ledger.about(HEADS)), Contents(ledger.intact_parts)
    lineages = ((h, contents.get(h.fitted.event.lineage, Lineage)) for h in heads.values())
    found = [
        head.id
        for head, lineage in lineages
        if lineage
        and head.fitted.event.fields
        and any(each.document_id == document_id for each in lineage.documents)
    ]
    erasures = ledger.about_many(found)
    return [head_id for head_id in found if not erasures[head_id]]


def list_heads(ledger: Ledger, ids: Iterable[str] | None = None) -> list[HeadStatus]:
    """Every head, oldest first, or those with the given ids."""
    catalogs, contents = ledger.about_many([HEADS, ENGINES, EXTRACTORS]), Contents(ledger.parts)
    heads, engines = fold_heads(catalogs[HEADS]), fold_engines(catalogs[ENGINES])
    versions = fold_extractors(catalogs[EXTRACTORS])
    newest = {head.id for head in newest_heads(heads.values())}
    wanted = [find_head(heads, id_) for id_ in (heads if ids is None else ids)]
    erasures = ledger.about_many([head.id for head in wanted])

    def status(head: KnownHead) -> HeadStatus:
        view = view_head(head, engines, contents)
        gone = gone_documents(ledger, head, contents)
        rests_on = head, engines[view.engine_id], versions[head.extractor_version]
        standings: dict[Standing, bool] = {
            "erased": bool(erasures[head.id]),
            "retired": any(each.retired for each in rests_on),
            "document_gone": bool(gone),
            "superseded": head.id not in newest,
            "no_better": not view.fields,
        }
        standing = next((name for name, holds in standings.items() if holds), None)
        return HeadStatus(**dict(view), standing=standing or "in_use", gone=tuple(gone))

    return list(map(status, wanted))
