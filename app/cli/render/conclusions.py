"""Conclusions and explanations, laid out for a terminal."""

import json
from collections.abc import Iterator

from rich.console import Group, RenderableType, group
from rich.padding import Padding
from rich.text import Text

from app.audit.explain.explanation import CallView, Explanation, ExtractionView, FieldAccount
from app.audit.explain.fragility import Fragility, KnifeEdge, describe_chance, describe_fragility
from app.cli.render.output import count, format_time, labelled, status, table, text
from app.state.changes import DecisionView, display_field, leaf_fields
from app.state.views import ConclusionView
from ledger.format.fields import Decider, Field

BLANK = Text()
MAX_ROWS_SHOWN = 100
DECIDERS: dict[Decider | None, str] = {
    "person": "by a person",
    "rule": "by a rule",
    "reported": "reported",
    "document": "from the document's data",
}


def indented(*items: RenderableType, by: int = 2) -> Padding:
    return Padding(Group(*items), (0, 0, 0, by), expand=False)


def _heading(title: str) -> Group:
    return Group(BLANK, text(title, "bold"))


def _verdict(view: ConclusionView) -> Text:
    approved = ", approved" if view.approved else ""
    version = f"{view.extractor}@{view.extractor_version}"
    reported = text(", reported by the caller" if view.reported else "", "yellow")
    return Text.assemble(status(view.status), approved, reported, text(f"  {version}", "dim"))


def _reasons(view: ConclusionView) -> list[Text]:
    return [text(f"! {reason.detail}", "yellow") for reason in view.reasons]


def show_conclusion(view: ConclusionView, title: str | None = None) -> Group:
    every = list(leaf_fields(view.fields))
    shown = [(path, field) for path, field in every if _is_shown(path, field)]
    more = f"and {count(len(every) - len(shown), 'more cell')}; `--json` gives them all"
    notes = [*([text(more, "dim")] if len(shown) < len(every) else []), *_reasons(view)]
    rows = (
        (
            text(path, "cyan"),
            text(" ".join(display_field(field).split()), "yellow" if field.review else ""),
            text(_standing(field), "dim"),
        )
        for path, field in shown
    )
    ids = f"{view.document_id}  {view.extraction_id}"
    return Group(
        Text.assemble(text(f"{title}  ", "bold") if title else "", _verdict(view)),
        indented(*([table(rows)] if view.fields else []), *notes, text(ids, "dim")),
        BLANK,
    )


def _is_shown(path: str, field: Field) -> bool:
    """Far down a list, only what needs review or has been corrected."""
    is_early = all(int(part) < MAX_ROWS_SHOWN for part in path.split(".") if part.isdecimal())
    return is_early or field.review or field.decided_by == "person"


def _standing(field: Field) -> str:
    """The confidence, and who decided if that was not the model."""
    confidence = "" if field.confidence is None else f"{field.confidence:.0%}"
    return f"{confidence} {DECIDERS.get(field.decided_by, '')}".strip()


@group()
def show_explanation(explanation: Explanation, *, full: bool = False) -> Iterator[RenderableType]:
    document = explanation.document
    yield Text.assemble(
        text(document.file_name or document.document_id, "bold"),
        text(f"  as of position {explanation.position}  ", "dim"),
        "" if document.state == "active" else status(document.state),
    )
    notes = [*(explanation.reading.notes if explanation.reading else ())]
    notes += [f"Under the legal hold {hold}." for hold in document.holds]
    if document.duplicate_of:
        notes.append(f"The same file came earlier, as {document.duplicate_of}.")
    notes += [reason.detail for reason in explanation.waiting]
    notes += explanation.attested.warnings if explanation.attested else ()
    yield from (text(note, "yellow") for note in notes)
    if intake := explanation.intake:
        yield Group(_heading("Intake"), indented(*map(text, intake.summary)))

    for conclusion in explanation.conclusions:
        yield Group(BLANK, _verdict(conclusion), *_reasons(conclusion))
        for answer in explanation.answers:
            if answer.extractor == conclusion.extractor:
                yield show_answer(answer)
        if conclusion.checks:
            yield _heading("Checks")
            yield indented(table((status(c.outcome), c.check, c.detail) for c in conclusion.checks))
        for found in explanation.fragility:
            if found.extractor == conclusion.extractor:
                yield Group(_heading("Fragility"), indented(show_fragility(found)))
    yield _heading("History (UTC)")
    yield indented(table(_timeline(explanation)))
    if intake and intake.calls:
        yield _heading(f"Classification {intake.classification_id}")
        yield indented(labelled(row for call in intake.calls for row in _call(call, full)))
    for extraction in explanation.extractions:
        yield _heading(f"Extraction {extraction.extraction_id}")
        yield indented(labelled(_provenance(extraction, full)))
    proof = explanation.proof
    positions = ", ".join(str(inclusion.position) for inclusion in proof.inclusions)
    yield _heading("Proof")
    yield indented(
        text(f"Events {positions} are in the tree of {proof.tree_size} events with the root"),
        text(proof.root_hash),
        *([text(explanation.attested.summary)] if explanation.attested else []),
    )


def show_answer(answer: FieldAccount) -> Group:
    lines: list[RenderableType] = [text(answer.summary)]
    if excerpt := answer.excerpt:
        marked = Text.assemble(
            text(excerpt.before, "dim"),
            text(excerpt.quote, "bold reverse"),
            text(excerpt.after, "dim"),
        )
        lines += (Text.assemble(("│ ", "dim"), line) for line in marked.split("\n"))
    lines += (text(f"{n}. {line}", "dim") for n, line in enumerate(answer.candidates, 1))
    return Group(BLANK, text(answer.field, "bold cyan"), indented(*lines))


def show_fragility(found: Fragility, *, every_field: bool = False) -> Group:
    """Renders fragility; by default only for the fields that have a knife-edge token."""
    rows = [
        (
            text(field.field, "cyan"),
            text(describe_chance(field.chance), "yellow" if field.knife_edges else ""),
            "" if field.least_margin is None else f"{field.least_margin:.3f}",
            "\n".join(map(_knife_edge, field.knife_edges)),
        )
        for field in found.fields
        if every_field or field.knife_edges
    ]
    fields = table(rows, "field", "chance", "least margin", "knife-edge tokens")
    return Group(text(describe_fragility(found)), *([fields] if rows else []))


def _knife_edge(edge: KnifeEdge) -> str:
    return f"{edge.chosen!r} over {edge.runner_up!r} by {edge.margin:.3f}"


def _timeline(explanation: Explanation) -> Iterator[tuple[object, ...]]:
    details: dict[int, list[str]] = {event.position: [] for event in explanation.events}
    for revision in explanation.history:
        details[revision.position] += (
            f"{change.field}: {display_field(change.before)} → {display_field(change.after)}"
            for change in revision.changes
            if change.before
        )
    for decision in explanation.decisions:
        details[decision.position].append(describe_decision(decision))
    for event in explanation.events:
        why = f": “{event.reason}”" if event.reason else ""
        what = [event.type + why, *details[event.position]]
        who = event.actor.name or event.actor.id
        yield (
            text(event.position, "dim"),
            text(format_time(event.time), "dim"),
            who,
            "\n".join(what),
        )


def describe_decision(decision: DecisionView) -> str:
    changed = ", ".join(decision.changed_since)
    return f"“{decision.action or 'erased'}”" + (f"; changed since: {changed}" if changed else "")


def _provenance(extraction: ExtractionView, full: bool) -> Iterator[tuple[str, str]]:
    standing = (
        "current" if extraction.current else "candidate" if extraction.candidate else "not current"
    )
    extractor = extraction.extractor
    locale = f", locale {extraction.locale}" if extraction.locale else ""
    yield "status", f"{extraction.status}, {standing}"
    yield "extractor", f"{extractor.name}@{extractor.version}{locale}"
    if extractor.definition.is_unmeasured and not extraction.reported:
        least = extractor.definition.generation_threshold()
        yield "measured", f"never, so a generated value needs a confidence of {least:g}"
    if engine := extraction.engine:
        commit = f" at {engine.model.commit[:12]}" if engine.model.commit else ""
        yield "model", engine.model.name + commit
        yield "engine", f"{engine.engine} {engine.engine_version}, {engine.backend}"
    for what, retired in (("extractor", extractor.retired), ("model", engine and engine.retired)):
        if retired:
            yield "retired", f"the {what}, on {retired.time[:10]}: “{retired.reason}”"
    for head in extraction.heads:
        yield "head", head.summary + (", and since retired" if head.retired else "")
    if extraction.failure:
        yield "failure", extraction.failure.detail
    for call in extraction.calls:
        yield from _call(call, full)
    if reported := extraction.reported:
        yield "reported", reported.summary
        yield "guarantee", reported.guarantee
        if reported.prompt is not None:
            length = f"{count(len(reported.prompt), 'character')} (--full prints it)"
            yield "prompt", reported.prompt if full else length
            yield "parameters", json.dumps(reported.parameters, ensure_ascii=False)
        yield "raw output", "(erased)" if reported.raw_output is None else reported.raw_output


def _call(call: CallView, full: bool) -> Iterator[tuple[str, str]]:
    late = ", superseded" if call.superseded else ""
    yield "call", f"event {call.position}, guarantee {call.guarantee}{late}"
    if call.stage != "generation":
        yield "stage", f"{call.stage.replace('_', ' ')}, on {call.model}"
    if full:
        turns = (each.text or f"(erased: {each.owner})\n" for each in call.segments)
        yield "prompt", call.prompt or "".join(turns)
    elif call.prompt_token_ids:
        yield "prompt", f"{count(len(call.prompt_token_ids), 'token')} (--full prints it)"
    elif call.prompt:
        yield "prompt", f"{count(len(call.segments), 'message')} (--full prints them)"
    if context := call.context:
        shown = (
            "the whole text" if not context.left_out else count(len(context.passages), "passage")
        )
        examples = "".join(f"; precedent {each.document_id}" for each in context.precedents)
        examples += "".join(f"; {each.summary}" for each in context.passed_over)
        yield "context", shown + examples
    if call.parameters:
        yield "parameters", ", ".join(f"{name} {value}" for name, value in call.parameters)
    yield "raw output", call.raw_output or call.error or "(erased)"
    if call.followed_grammar is False:
        yield "grammar", "not enforced; the quotes were checked afterwards"
    if call.logits_digest:
        yield "logits", call.logits_digest
    if remote := call.remote:
        for each in remote.exchanges:
            yield "try", f"{each.problem or 'answered'}, after {each.running_ms} ms"
        if remote.model:
            yield "served by", f"{remote.model}, fingerprint {remote.system_fingerprint or 'none'}"
