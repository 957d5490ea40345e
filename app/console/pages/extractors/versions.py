"""An extractor's Versions page: compare one with the live one, promote it, or roll back."""

import difflib
from collections.abc import Callable, Iterator
from itertools import islice

from fastapi import APIRouter, Request, Response

from app.audit.compare.diff import diff, summarise
from app.audit.search.tallies import count_pending
from app.console.authenticator import FormDep
from app.console.pages.extractors.overview import request_extractions
from app.console.rendering import page, redirect
from app.console.view_models.extractors.family import Family, FamilyDep
from app.extraction.spec.writing import to_data, to_yaml
from app.http.auth.access import Admin, AnyRole, ServerDep, ServiceDep, Writer
from app.records.catalog import extractors
from app.records.documents.promotion import promote_all, roll_back_all
from app.records.training.trials import trial_targets
from app.state.catalog import ExtractorView
from app.state.record import load_document
from app.state.search import Filter, documents_among
from app.state.sources import find_source
from app.state.views import ConclusionView, view_facts
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from projections.runner import catch_up

# `onrecord diff` compares any number.
MAX_PAIRS = 300
MAX_LISTED = 20

router = APIRouter(prefix="/console/extractors/{extractor_name}/versions")


@router.get("")
def versions_page(
    request: Request,
    server: ServerDep,
    _: AnyRole,
    family: FamilyDep,
    compare: int | None = None,
    changed: int | None = None,
) -> Response:
    other = None if compare is None else family.version(compare)
    comparison = None
    if other and family.live and other is not family.live:
        comparison = _compare(server.service.ledger, family, family.live, other)
    return page(
        request,
        "extractors/versions.html",
        family=family,
        other=None if other is family.live else other,
        comparison=comparison,
        changed=changed,
        has_engine=server.has_engine,
    )


def _compare(
    ledger: Ledger, family: Family, live: ExtractorView, other: ExtractorView
) -> dict[str, object]:
    ids = family.id_of(live), family.id_of(other)
    before, after = (to_yaml(to_data(each.definition)).splitlines() for each in (live, other))
    edits = [*difflib.unified_diff(before, after, n=2, lineterm="")][3:]
    # While the page polls, it does not compare every pair again.
    if pending := count_pending(ledger, ids[1:]):
        return {"edits": edits, "pending": pending}
    pairs = list(islice(diff(ledger, *ids, "values"), MAX_PAIRS))
    differing = [each for each in pairs if each.changes]
    differing.sort(key=lambda pair: all(each.outcome != "regressed" for each in pair.reviewed))
    contents = Contents(ledger.parts)
    return {
        "edits": edits,
        "pending": 0,
        "summary": summarise(pairs),
        "is_cut": len(pairs) == MAX_PAIRS,
        "num_differing": len(differing),
        "listed": [
            (view_facts(load_document(ledger, each.document_id), contents, None), each)
            for each in differing[:MAX_LISTED]
        ],
    }


@router.post("/{number}/trial")
def try_version(number: int, server: ServerDep, caller: Writer, family: FamilyDep) -> Response:
    ledger = server.service.ledger
    ids = {family.id_of(family.shown), family.id_of(family.version(number))}
    targets = trial_targets(ledger, *(extractors.resolve(ledger, id_) for id_ in sorted(ids)))
    request_extractions(server, targets, caller.id)
    return redirect(f"{family.path}/versions", compare=number)


@router.post("/{number}/promotion")
def promote_version(
    number: int, service: ServiceDep, caller: Admin, family: FamilyDep, form: FormDep
) -> Response:
    version_id, reason = family.id_of(family.version(number)), str(form.get("reason", ""))
    extractors.promote(service.ledger, version_id, reason, actor=caller.id)
    changed = 0
    if form.get("answers"):
        changed = _change_answers(promote_all, service.ledger, version_id, reason, caller.id)
    return redirect(f"{family.path}/versions", changed=changed)


@router.post("/{number}/rollback")
def roll_back_version(
    number: int, service: ServiceDep, caller: Admin, family: FamilyDep, form: FormDep
) -> Response:
    version_id, reason = family.id_of(family.version(number)), str(form.get("reason", ""))
    extractors.roll_back(service.ledger, version_id, reason, actor=caller.id)
    changed = 0
    if form.get("answers"):
        changed = _change_answers(roll_back_all, service.ledger, version_id, reason, caller.id)
    return redirect(f"{family.path}/versions", changed=changed)


def _change_answers(
    change: Callable[..., Iterator[ConclusionView]],
    ledger: Ledger,
    version_id: str,
    reason: str,
    actor: str,
) -> int:
    catch_up(ledger)
    source = find_source(ledger, version_id)
    active = (d for d in documents_among(ledger, source.document_ids) if d.state == "active")
    return sum(1 for _ in change(ledger, source, active, Filter(), reason, actor=actor))
