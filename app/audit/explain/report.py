"""Renders an explanation as one HTML page, with no scripts or external resources."""

import re
from decimal import Decimal
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING

from app.audit.explain.explanation import Explanation, Happening, Proof
from app.audit.explain.fragility import describe_chance, describe_fragility
from app.audit.explain.narration import describe_change, field_label, narrate, split_words
from app.audit.explain.summaries import summarise_event
from app.reading.result import Reading
from app.state.changes import diff_fields, fields_of
from app.state.record import DocumentRecord
from projections.folds.conclusion import Conclusion

if TYPE_CHECKING:
    from jinja2 import Environment

DECIDERS = {
    "model": "the model",
    "rule": "a rule",
    "document": "the document's own data",
    "person": "a person",
    "reported": "an answer reported by the caller",
    None: "not recorded",
}

# For a page of a file that is checked as a whole.
NO_PROOF = Proof(tree_size=0, root_hash="", inclusions=())

# Browsers drop these or let them reorder the text around them, so they are shown as escapes.
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    return INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def render_report(
    record: DocumentRecord, explanation: Explanation, checkpoint: str, key: str
) -> bytes:
    document = record.document
    reading = record.contents.get(document.reading, Reading)
    return render_page(
        "explain/report.html",
        explanation=explanation,
        deciders=DECIDERS,
        approvers={each.extractor: _approvals(record, each) for each in document.conclusions},
        told={each.position: narrate(each.event) for each in document.envelopes},
        text=reading and reading.text,
        checkpoint=checkpoint,
        key=key,
    )


def render_page(template: str, **values: object) -> bytes:
    """`template` is a path from app/audit."""
    return escape_controls(_environment().get_template(template).render(values)).encode()


def _approvals(record: DocumentRecord, conclusion: Conclusion) -> list[Happening]:
    """The approvals of the present values that have not been taken back, latest first."""
    now, found = fields_of(conclusion.current.findings, record.contents), []
    for each in takewhile(lambda x: x.cause != "revoked", reversed(conclusion.history)):
        then = fields_of(each.findings, record.contents)
        if each.cause == "approved" and not diff_fields(then, now):
            found.append(summarise_event(record, each.fact))
    return found


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("app.audit", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "chance": describe_chance,
        "describe_change": describe_change,
        "describe_fragility": describe_fragility,
        "field_label": field_label,
        "thousands": lambda number: f"{Decimal(number):,f}",
        "timestamp": lambda time: f"{time[:10]} {time[11:19]} UTC",
        "words": split_words,
    }
    return environment
