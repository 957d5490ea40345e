"""Shows what a verified pack holds."""

from rich.console import Group, RenderableType

from app.audit.explain.narration import split_words
from app.audit.pack.reader import PackVerified
from app.cli.render.output import count, format_time, labelled, table, text


def show_verified_pack(found: PackVerified) -> Group:
    terms = found.terms
    how = "at random" if terms.by_amount is None else f"by monetary unit of {terms.by_amount}"
    drawn = f"{count(len(found.sample), 'document')} from {count(terms.sample, 'draw')} {how}"
    until = format_time(terms.until) or "the pack's checkpoint"
    exceptions = (f"{split_words(name).lower()} {n:,}" for name, n in found.exceptions.items())
    shown: list[RenderableType] = [
        text(
            f"Verified a pack of {count(found.documents, 'document')} and "
            f"{count(found.events, 'event')}, against {count(found.checkpoints, 'checkpoint')}."
        ),
        labelled(
            [
                ("period", f"{format_time(terms.since)} UTC to {until}"),
                ("sample", drawn),
                ("seed", ascii(terms.seed)),  # So that a space or a look-alike letter shows.
                ("exceptions", ", ".join(exceptions) or "none"),
            ]
        ),
    ]
    if found.counts:
        rows = ((x.extractor, x.outcome.replace("_", " "), f"{x.count:,}") for x in found.counts)
        shown += ["", table(rows, "extractor", "outcome", "documents")]
    if found.totals:
        totals = (vars(each).values() for each in found.totals)
        headings = "extractor", "field", "currency", "documents", "total", "of it to review"
        shown += ["", table(totals, *headings)]
    return Group(*shown, "")
