"""Measures an extractor's accuracy on labelled or reviewed documents."""

from pathlib import Path
from typing import Annotated

from rich.console import Group
from typer import Argument, Exit, Option

from app.cli import options as o
from app.cli.files import write_file
from app.cli.labels import Sample, read_labels, read_reviews
from app.cli.render.output import count, out, print_json, print_note
from app.cli.render.plot import plot_acceptance
from app.cli.render.scores import show_scores
from app.cli.scratch import Trial, cross_validate, run_baseline, run_trial
from app.extraction.evaluate import scoring
from app.extraction.evaluate.gold import text_key
from app.extraction.spec.extractor import Extractor
from app.extraction.values.locales import check_locale
from app.records.catalog import extractors
from onrecord.errors import Code, RefusalError


def evaluate(
    extractor: Annotated[str, Option(metavar="NAME_OR_FILE")],
    file: Annotated[
        Path | None,
        Argument(
            help='Lines of {"id", "text", "gold": {FIELD: VALUE}}, or an export. '
            "By default, the ledger's reviewed documents."
        ),
    ] = None,
    locale: o.Locale = None,
    precedents: Annotated[Path | None, Option(help="Labelled lines to load as verified.")] = None,
    learn: Annotated[Path | None, Option(help="Labelled lines to learn from, as reviews.")] = None,
    no_model: Annotated[
        bool, Option("--no-model", help="Take each field's first candidate, as a baseline.")
    ] = False,
    error_rate: Annotated[
        float, Option(min=0, max=1, help="Find the threshold that meets this error rate.")
    ] = 0.05,
    plot: o.Plot = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure accuracy on labelled or reviewed documents, in a scratch ledger."""
    definition = _definition(extractor)
    trial = Trial(
        definition,
        check_locale(locale) if locale else None,
        as_json,
        learns=bool(learn or not (file or precedents)),
    )
    documents = read_labels(file, definition) if file else read_reviews(definition)
    examples = _precedents(precedents, definition, documents) if precedents else []
    examples += _untested(learn, definition, documents, "line") if learn else []
    if no_model:
        results = run_baseline(trial, documents)
    elif file or precedents or learn:
        results = run_trial(trial, examples, documents)
    else:
        results = cross_validate(trial, documents)

    summary = scoring.summarise(
        definition,
        results,
        locale=trial.locale or definition.locale,
        precedents=[example.gold for example in examples if definition.precedents],
        wanted_error_rate=error_rate,
    )
    if as_json:
        print_json({"summary": summary.model_dump(mode="json")})
    else:
        out.print(Group(*show_scores(summary)))
    if plot:
        write_file(plot, plot_acceptance(summary).encode())
    if not all(fields for _, _, fields in results):
        raise Exit(1)


def _definition(name_or_file: str) -> Extractor:
    if o.is_file_name(name_or_file):
        return o.read_extractor(Path(name_or_file))
    with o.open_for_reading() as service:
        available = extractors.list_available(service.ledger)
    named = [
        each for each in available if name_or_file in (each.name, f"{each.name}@{each.version}")
    ]
    if not named:
        raise extractors.unknown_extractor_error(name_or_file, (each.name for each in available))
    return max(named, key=lambda x: (not x.retired, not x.candidate, x.version)).definition


def _precedents(path: Path, extractor: Extractor, documents: list[Sample]) -> list[Sample]:
    if not extractor.precedents:
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{extractor.name} shows no precedents. Add `precedents: 1` to it.",
        )
    return _untested(path, extractor, documents, "precedent")


def _untested(path: Path, extractor: Extractor, documents: list[Sample], noun: str) -> list[Sample]:
    """A document that was its own example would be handed its answers."""
    tested = {text_key(document.text) for document in documents}
    examples = read_labels(path, extractor)
    kept = [example for example in examples if text_key(example.text) not in tested]
    if left_out := len(examples) - len(kept):
        print_note(f"Left out {count(left_out, noun)} with the same text as a tested document.")
    return kept
