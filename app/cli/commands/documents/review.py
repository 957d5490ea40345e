"""Commands for corrections, approvals and decisions."""

from typing import Annotated

from pydantic import JsonValue
from typer import Argument, Option

from app.cli import options as o
from app.cli.render.conclusions import show_conclusion
from app.cli.render.output import emit
from app.extraction.evidence.typed_values import parse_place
from app.records.documents import decisions, review
from app.state.search import parse_pairs

SeenRevision = Annotated[
    int | None, Option("--revision", help="The revision you saw. Refused if it has changed since.")
]


def correct(
    document_id: o.DocumentId,
    values: Annotated[
        list[str],
        Argument(
            metavar="FIELD=VALUE...",
            help="total=33.90, items.2.amount=5.00, or a JSON list or row. FIELD= means absent.",
        ),
    ],
    reason: o.Reason,
    revision: SeenRevision = None,
    extractor: o.WhichExtractor = None,
    evidence: Annotated[
        list[str] | None,
        Option(metavar="FIELD=START:END", help="Where in the stored text a value stands."),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Put your value in place of the model's. It survives re-extraction."""
    pairs = parse_pairs(values)
    changes: dict[str, JsonValue] = {path: value or None for path, value in pairs.items()}
    places = {path: parse_place(path, at) for path, at in parse_pairs(evidence or []).items()}
    with o.open_for_writing() as (service, actor):
        view = review.correct(
            service.ledger,
            document_id,
            changes,
            reason,
            actor=actor,
            extractor=extractor,
            revision=revision,
            places=places,
        )
    emit(view, as_json, show_conclusion)


def approve(
    document_id: o.DocumentId,
    reason: o.Reason,
    revision: SeenRevision = None,
    extractor: o.WhichExtractor = None,
    as_json: o.AsJson = False,
) -> None:
    """Accept a conclusion as it stands."""
    with o.open_for_writing() as (service, actor):
        view = review.approve(
            service.ledger, document_id, reason, actor=actor, extractor=extractor, revision=revision
        )
    emit(view, as_json, show_conclusion)


def revoke_approval(
    document_id: o.DocumentId,
    reason: o.Reason,
    revision: SeenRevision = None,
    extractor: o.WhichExtractor = None,
    as_json: o.AsJson = False,
) -> None:
    """Take an approval back. The document returns to review, and nothing learns from it."""
    with o.open_for_writing() as (service, actor):
        view = review.revoke_approval(
            service.ledger, document_id, reason, actor=actor, extractor=extractor, revision=revision
        )
    emit(view, as_json, show_conclusion)


def decide(
    document_id: o.DocumentId,
    action: Annotated[str, Argument(help='What you did, such as "paid invoice 77".')],
    revision: Annotated[
        int | None, Option(help="The revision you acted on, if not the latest.")
    ] = None,
    extractor: o.WhichExtractor = None,
    as_json: o.AsJson = False,
) -> None:
    """Record that you acted on a conclusion."""
    with o.open_for_writing() as (service, actor):
        made = decisions.decide(
            service.ledger, document_id, action, actor=actor, extractor=extractor, revision=revision
        )
    emit(made, as_json, f"Recorded {made.decision_id}, on revision {made.revision}.")
