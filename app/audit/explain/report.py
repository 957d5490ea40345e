"""Renders an explanation as one HTML page, with no scripts or external resources."""

import re

from app.audit.explain.explanation import Explanation
from app.audit.explain.fragility import describe_chance, describe_fragility
from app.reading.result import Reading
from app.state.changes import display_field
from app.state.record import DocumentRecord

# Browsers drop these or let them reorder the text around them, so they are shown as escapes.
INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    return INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def render_report(
    record: DocumentRecord, explanation: Explanation, checkpoint: str, key: str
) -> bytes:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("app.audit.explain", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"display": display_field, "chance": describe_chance}
    environment.filters["describe_fragility"] = describe_fragility
    environment.filters["timestamp"] = lambda time: f"{time[:10]} {time[11:19]} UTC"
    reading = record.contents.get(record.document.reading, Reading)
    page = environment.get_template("report.html").render(
        explanation=explanation, text=reading and reading.text, checkpoint=checkpoint, key=key
    )
    return escape_controls(page).encode()
