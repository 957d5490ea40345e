"""Shows an evaluation's scores."""

import json
from collections import defaultdict
from collections.abc import Iterator

from rich.console import RenderableType

from app.cli.render.output import count, table, text
from app.extraction.evaluate import scoring


def show_scores(summary: scoring.Summary) -> Iterator[RenderableType]:
    scores = {**summary.fields, "all fields": summary.overall}
    split = {"seen in precedents": summary.seen, "unseen": summary.unseen}
    scores |= {name: score for name, score in split.items() if score}
    rows = (
        (
            name,
            s.count,
            *(f"{share:.1%}" for share in (s.accuracy, s.precision, s.recall)),
            f"{s.f1:.3f}",
        )
        for name, s in scores.items()
    )
    yield table(
        rows, count(summary.documents, "document"), "labels", "right", "precision", "recall", "F1"
    )
    stated = f"max_error {summary.max_error:g}" if summary.max_error else None
    yield text(f"\nAt {_acceptance(summary.accepted, stated or _thresholds(summary))}")
    wanted = f"at most {summary.wanted_error_rate:.1%} wrong"
    if stated:
        yield text("Its thresholds come from the reviews that it learned from, if any.", "dim")
    elif summary.recommended:
        yield text(f"For {wanted}, set {_acceptance(summary.recommended)}")
    else:
        yield text(f"No threshold gives {wanted}.")
    if summary.worst:
        yield text("\nThe most confident mistakes", "bold")
        mistakes = (
            (
                each.id,
                each.field,
                *(json.dumps(value, ensure_ascii=False)[:200] for value in (each.got, each.gold)),
                "" if each.confidence is None else f"{each.confidence:.0%}",
            )
            for each in summary.worst
        )
        yield table(mistakes, "id", "field", "extracted", "label", "confidence")


def _thresholds(summary: scoring.Summary) -> str:
    names: dict[float | None, list[str]] = defaultdict(list)
    for name, threshold in summary.field_thresholds.items():
        names[threshold].append(name)
    others = "; ".join(
        f"{'max_error' if at is None else f'{at:g}'} for {', '.join(own)}"
        for at, own in names.items()
    )
    return f"review_below {summary.accepted.threshold:g}" + (f" ({others})" if others else "")


def _acceptance(point: scoring.Acceptance, setting: str | None = None) -> str:
    setting = setting or f"review_below {point.threshold:g}"
    return (
        f"{setting}: {point.share_accepted:.1%} of fields are accepted, "
        f"and {point.error_rate:.1%} of those are wrong."
    )
