"""An event that a fold has no case for is never skipped."""

import pytest

from ledger.format import events as e
from ledger.format.envelope import NO_PREVIOUS, Draft
from onrecord.errors import LedgerTooNewError
from projections.folds.catalog import fold_engines, fold_extractors, fold_principals
from projections.folds.document import fold_document
from projections.rebuild import rebuild
from projections.runner import catch_up, projected_position
from tests.ledger.facts import ACTOR, append_unknown_event


def unhandled(base, **fields):
    event = type("Novelty", (base,), {})(**fields)
    return Draft.of(event).seal(99, 0, "2025-03-04T05:06:07.000000Z", ACTOR, NO_PREVIOUS)


@pytest.mark.parametrize(
    ("fold", "envelope"),
    [
        (fold_extractors, unhandled(e.ExtractorEvent, name="bill", version=1)),
        (fold_engines, unhandled(e.EngineEvent)),
        (fold_principals, unhandled(e.PrincipalEvent, principal_id="p")),
    ],
)
def test_a_catalog_fold_asks_for_an_upgrade(fold, envelope):
    with pytest.raises(LedgerTooNewError, match=r"Event 99 is a Novelty.*Upgrade"):
        fold([envelope])


@pytest.mark.parametrize("base", [e.DocumentEvent, e.ExtractionEvent])
def test_a_documents_fold_asks_for_an_upgrade(harness, base):
    job = harness.send()
    with pytest.raises(LedgerTooNewError, match=r"Event 99 is a Novelty.*Upgrade"):
        fold_document([*harness.ledger.about(job.document_id), unhandled(base, **vars(job))])


@pytest.mark.parametrize("project", [catch_up, rebuild])
def test_the_tables_do_not_pass_a_newer_programs_event(harness, project):
    append_unknown_event(harness.ledger, harness.send().document_id)
    with pytest.raises(LedgerTooNewError, match=r"DocumentShredded.*Upgrade"):
        project(harness.ledger)
    assert projected_position(harness.ledger) < harness.head
