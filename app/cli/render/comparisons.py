"""Shows differences between answers, and estimates of their error."""

from collections.abc import Iterator

from rich.console import Group
from rich.table import Table
from rich.text import Text

from app.audit.compare.diff import Diff, DiffSummary
from app.audit.search.error_rate import ErrorEstimate, ErrorRate
from app.cli.render.conclusions import indented
from app.cli.render.output import count, table, text
from app.state.changes import display_field


def show_diff(found: Diff) -> Group:
    verdict = text("same", "green") if found.same else text("different", "yellow")
    lines = [f"{found.left} → {found.right}"]
    if first := found.first_difference:
        left, right = (repr(side.text) if side else "the end" for side in (first.left, first.right))
        lines.append(
            f"first differing token: call {first.call}, step {first.step}: {left} → {right}"
        )
    if found.causes:
        lines.append(f"differs in: {', '.join(found.causes)}")
    outcomes = {
        each.field: " (still wrong)" if each.outcome == "unchanged" else f" ({each.outcome})"
        for each in found.reviewed
        if each.outcome == "fixed" or not each.right
    }
    lines += (
        f"{each.field}: {display_field(each.before)} → {display_field(each.after)}"
        + outcomes.get(each.field, "")
        for each in found.changes
    )
    heading = Text.assemble(f"{found.document_id}  ", verdict, f" {found.by}")
    return Group(heading, indented(*map(text, lines)))


def show_outcomes(summary: DiffSummary) -> Table:
    counts = {**summary.fields, "all fields": summary.overall}
    rows = ((name, c.fixed, c.regressed, c.unchanged, c.still_wrong) for name, c in counts.items())
    title = count(summary.reviewed, "reviewed document")
    return table(rows, title, "fixed", "regressed", "unchanged", "of which wrong")


def show_error_estimate(estimate: ErrorEstimate) -> Group:
    heading = (
        f"{estimate.extractor}: {count(estimate.accepted, 'document')} accepted automatically, "
        f"{estimate.drawn:,} drawn for a spot check, {estimate.checked:,} checked"
    )
    rates = {**estimate.fields, "all fields": estimate.overall}
    rows = [
        (name, r.values, r.wrong, f"{r.estimate:.1%}", f"{r.lower:.1%} to {r.upper:.1%}")
        for name, r in rates.items()
        if r.estimate is not None
    ]
    headings = "", "values", "wrong", "error", f"{estimate.confidence:.0%} interval"
    return Group(
        text(heading, "bold"),
        *([table(rows, *headings)] if rows else []),
        *(text(_verdict(name, rate)) for name, rate in rates.items() if rate.max_error),
        *map(text, _caveats(estimate)),
    )


def _verdict(name: str, rate: ErrorRate) -> str:
    goal = f"max_error {rate.max_error:g} for {name}"
    if rate.checks_needed == 0:
        return f"{goal} holds."
    if rate.checks_needed:
        return f"{goal} needs about {count(rate.checks_needed, 'more spot check')} to be shown."
    if rate.max_error and rate.lower > rate.max_error:
        return f"{goal} is exceeded."
    return f"{goal} cannot be shown to hold at this rate of error."


def _caveats(estimate: ErrorEstimate) -> Iterator[str]:
    if unchecked := estimate.drawn - estimate.checked:
        yield (
            f"Left out: {count(unchecked, 'drawn document')} that nobody has checked, or that "
            "was erased. The interval holds only if those are like the rest."
        )
    if estimate.not_covered:
        yield (
            f"Not covered: {count(estimate.not_covered, 'document')} accepted with no chance of a "
            "spot check. Give the extractor one, such as `spot_check: 0.05`."
        )
