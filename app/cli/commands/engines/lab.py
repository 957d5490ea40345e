"""Commands that measure how deterministic a stack is. They put nothing on record."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from app.audit.explain import fragility as fragilities
from app.cli import options as o
from app.cli.files import read_file, write_file
from app.cli.render import lab_results as show
from app.cli.render import plot as plots
from app.cli.render.output import emit, emit_table, out, print_json, print_note, progress
from app.reading.decoding import decode
from app.settings import load_settings
from app.state.as_of import resolve_position
from app.state.record import load_document, require_content
from app.state.search import Filter, search
from inference.engine import Engine
from inference.errors import InferenceError
from inference.lab.noise import DEFAULT_NOISE
from inference.loading import EngineOptions, open_engine
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document

# The experiments are imported where they run, since every other command would wait for NumPy.
lab = Typer(help="Measure how deterministic a stack really is.", no_args_is_help=True)

MAX_RUNS = 100_000
MAX_TOKENS = 1_000_000

EngineName = Annotated[
    str | None, Option("--engine", help="By default ONRECORD_ENGINE. torch-batched is the control.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="By default ONRECORD_MODEL.")]
Precision = Annotated[
    Literal["float32", "bfloat16", "float16"] | None, Option(help="For a torch engine.")
]
AnswerTokens = Annotated[int, Option(min=1, max=MAX_TOKENS, help="The most in an answer.")]
Seed = Annotated[int, Option(min=0, help="Decides all that is drawn at random.")]


@lab.command()
def repeat(
    prompt: Annotated[str, Argument()] = "Tell me about Richard Feynman",
    engine: EngineName = None,
    model: Model = None,
    precision: Precision = None,
    runs: Annotated[int, Option(min=2, max=MAX_RUNS)] = 100,
    tokens: AnswerTokens = 64,
    seed: Seed = 0,
    as_json: o.AsJson = False,
) -> None:
    """Ask one question many times under mixed load, and count the distinct answers."""
    from inference.lab import repeat as experiment

    options = _options(engine, model, precision)
    with (
        contextlib.closing(open_engine(options)) as opened,
        progress("Asking", runs) as on_progress,
    ):
        found = experiment.repeat(
            opened, prompt, runs=runs, tokens=tokens, seed=seed, on_progress=on_progress
        )
    emit(found, as_json, show.repeat)


@lab.command()
def flips(
    text: Annotated[Path | None, Option(metavar="FILE", help="What both stacks read.")] = None,
    model: Model = None,
    windows: Annotated[int, Option(min=1, max=MAX_RUNS, help="From the text's start.")] = 64,
    tokens: Annotated[int, Option(min=1, max=MAX_TOKENS, help="In each window.")] = 128,
    reference: Annotated[
        str, Option(help="float32, bfloat16, float16, or exact, torch, torch-batched.")
    ] = "float32",
    against: Annotated[str, Option(help="Another of those.")] = "bfloat16",
    simulate: Annotated[
        bool, Option("--simulate", help="Test the formula on random gaps instead, with no model.")
    ] = False,
    plot: o.Plot = None,
    as_json: o.AsJson = False,
) -> None:
    """Measure how often another precision or engine changes the best token, and predict it."""
    if simulate == (text is not None):
        raise RefusalError(Code.USAGE, "Give either --text FILE or --simulate.")
    if text is None:
        from inference.lab import simulation

        rows = list(simulation.simulate())
        emit_table(rows, as_json, map(show.simulated, rows), *show.SIMULATED)
        _draw(plot, lambda: plots.plot_simulation(rows))
        return

    from inference.lab.stacks import compare

    words, options = _read(text), _options(None, model, None)
    with progress("Reading", 2 * windows) as on_progress:
        found = compare(
            options,
            words,
            reference=reference,
            against=against,
            windows=windows,
            tokens=tokens,
            on_progress=on_progress,
        )
    if as_json:
        print_json(
            found, model=options.model, reference=reference, against=against, windows=windows
        )
    else:
        out.print(show.flips(found, f"{options.model}, {against} against {reference}"))
    _draw(plot, lambda: plots.plot_gaps(found))


@lab.command()
def survival(
    rate: Annotated[float, Option(help="The mean chance that a token flips.")] = 0.001,
    tokens: Annotated[int, Option(min=1, max=MAX_TOKENS, help="The length of an answer.")] = 500,
    spread: Annotated[
        float, Option(help="The standard deviation of the rate's logarithm over prompts.")
    ] = 0.0,
    plot: o.Plot = None,
    as_json: o.AsJson = False,
) -> None:
    """Work out how many answers stay the same for so many tokens. Needs no model."""
    from inference.lab import survival as experiment

    _require_range("--rate", rate, 1e-12, 1)
    _require_range("--spread", spread, 0, 4)
    found = experiment.survival(rate, tokens, spread)
    emit(found, as_json, show.survival)
    uniform = [experiment.survival(rate, tokens)] if plot and spread else []
    _draw(plot, lambda: plots.plot_survival([found, *uniform]))


@lab.command()
def temperature(
    engine: EngineName = None,
    model: Model = None,
    precision: Precision = None,
    reference_model: Annotated[
        str | None, Option(metavar="NAME", help="What exact samples from. By default the same.")
    ] = None,
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="One on each line, in place of the 16 built in.")
    ] = None,
    runs: Annotated[int, Option(min=2, max=MAX_RUNS, help="Of each prompt.")] = 8,
    tokens: AnswerTokens = 32,
    grid: Annotated[str | None, Option(help="Temperatures to try, such as 0.01,0.03,0.1.")] = None,
    seed: Seed = 0,
    plot: o.Plot = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the temperature at which exact varies as much as this stack does at 0."""
    from inference.lab import temperature as experiment

    asked = _prompts(prompts) if prompts else experiment.PROMPTS
    tried = _grid(grid) if grid is not None else experiment.GRID
    options = _options(engine, model, precision)
    # Open the reference first, so that a failure shows now and not after an hour.
    with (
        contextlib.closing(_reference(options, reference_model)) as exact,
        contextlib.closing(open_engine(options)) as opened,
        progress("Asking", len(asked) * runs * (1 + len(tried))) as on_progress,
    ):
        found = experiment.background_temperature(
            opened,
            exact,
            asked,
            runs=runs,
            tokens=tokens,
            grid=tried,
            seed=seed,
            on_progress=on_progress,
        )
    emit(found, as_json, show.temperature)
    if found.grid:
        _draw(plot, lambda: plots.plot_distances(found))
    elif plot:
        print_note("The stack never varied, so there is nothing to plot.")


@lab.command()
def fragility(
    document_id: Annotated[
        str | None, Argument(metavar="[DOCUMENT_ID]", help="By default, the whole ledger.")
    ] = None,
    noise: Annotated[
        float, Option(help="E|δ| in logits, as `lab flips` measures it.")
    ] = DEFAULT_NOISE,
    extractor: Annotated[str | None, Option(help="NAME or NAME@VERSION.")] = None,
    as_of: o.AsOf = None,
    as_json: o.AsJson = False,
) -> None:
    """Say which conclusions a noisy stack might have changed, from stored margins. No model."""
    _require_range("--noise", noise, fragilities.MIN_NOISE, fragilities.MAX_NOISE)
    criteria = Filter(extractor=extractor)

    def shown(found: fragilities.Fragility) -> fragilities.Fragility:
        if as_json or document_id or any(field.knife_edges for field in found.fields):
            emit(found, as_json, lambda _: show.conclusion(found, every_field=bool(document_id)))
        return found

    with o.open_for_reading() as service:
        ledger = service.ledger
        position = resolve_position(ledger, as_of)
        documents: Iterable[Document]
        if document_id:
            require_content(load_document(ledger, document_id))
            documents = [load_document(ledger, document_id, position)]
        else:
            documents = search(ledger, criteria, position)
        every = fragilities.measure_documents(ledger, documents, criteria, noise)
        summary = fragilities.summarise(map(shown, every), position, noise)
    if as_json:
        print_json({"summary": summary.model_dump(mode="json")})
    elif not (document_id and summary.fields):
        out.print(show.ledger(summary))


def _options(engine: str | None, model: str | None, precision: str | None) -> EngineOptions:
    usual = load_settings().engine_options
    engine = engine or usual.engine
    if precision and not engine.startswith("torch"):
        raise RefusalError(Code.USAGE, f"--precision is for torch and torch-batched, not {engine}.")
    return replace(usual.beside(engine), model=model or usual.model, precision=precision)


def _reference(options: EngineOptions, model: str | None) -> Engine:
    exact = replace(options.beside("exact"), precision=None)
    try:
        return open_engine(replace(exact, model=model or options.model))
    except InferenceError as error:
        advice = "--reference-model names the model that exact samples from."
        raise InferenceError(error.code, f"{error.detail} {advice}") from error


def _require_range(name: str, value: float, least: float, most: float) -> float:
    """Checks a range by hand, because Typer's ranges let NaN through."""
    if not least <= value <= most:
        raise RefusalError(Code.USAGE, f"{name} is {value:g}. Give from {least:g} to {most:g}.")
    return value


def _grid(listed: str) -> list[float]:
    try:
        grid = {float(each) for each in listed.split(",")}
    except ValueError:
        raise RefusalError(Code.USAGE, f"--grid is {listed!r}. Write it like 0.01,0.03.") from None
    return sorted(_require_range("A temperature of --grid", each, 1e-6, 100) for each in grid)


def _read(path: Path) -> str:
    data = read_file(path, Code.INVALID_REQUEST)
    try:
        return decode(data).text
    except RefusalError:
        raise RefusalError(
            Code.INVALID_REQUEST, f"{path} is not plain text. `onrecord text` prints a document's."
        ) from None


def _prompts(path: Path) -> list[str]:
    if not (lines := [line.strip() for line in _read(path).splitlines() if line.strip()]):
        raise RefusalError(Code.INVALID_REQUEST, f"{path} is empty. Write one prompt on each line.")
    return lines


def _draw(path: Path | None, picture: Callable[[], str]) -> None:
    if path:
        write_file(path, picture().encode())
