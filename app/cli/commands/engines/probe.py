"""The command that measures whether an engine's bits depend on anything but the request."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from rich.console import Group, RenderableType
from typer import Exit, Option

from app.cli import options as o
from app.cli.files import read_file, write_file
from app.cli.render.conclusions import BLANK
from app.cli.render.output import emit, labelled, print_note, status, table, text
from app.reading.decoding import decode
from app.records.catalog import engines
from inference import probe as probes
from inference.probe import Fixture, ProbeReport
from onrecord.errors import Code, RefusalError


def probe(
    quick: Annotated[
        bool, Option("--quick", help="The short form. Not for openai or vllm.")
    ] = False,
    seed: Annotated[int, Option(help="Decides the other requests and their order.")] = 0,
    fixture: Annotated[Path | None, Option(help="Run only this saved fixture again.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Check that an answer's logits are the same in any batch, cache and thread count."""
    saved = _read_fixture(fixture) if fixture else None
    with o.open_for_writing() as (service, actor):
        engine = service.engines.configured()
        report = (
            probes.rerun(engine, saved) if saved else probes.probe(engine, quick=quick, seed=seed)
        )
        # One fixture can show a fault, but its passing proves too little to earn a guarantee.
        if not (saved and report.passed):
            engines.record_probe(service.ledger, engine.info, report, actor=actor)
        emit(report, as_json, lambda _: Group(*_show(report)))
        if report.difference:
            path = service.settings.home / f"probe-{report.fingerprint[:12]}.json"
            write_file(path, report.difference.fixture.model_dump_json(indent=2).encode())
            print_note(f"See it again with: onrecord probe --fixture {path}")
            raise Exit(1)


def _read_fixture(path: Path) -> Fixture:
    try:
        return Fixture.model_validate_json(decode(read_file(path, Code.INVALID_REQUEST)).text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise RefusalError(
            Code.INVALID_REQUEST, f"{path} is no fixture: {where}: {first['msg']}."
        ) from None


def _show(report: ProbeReport) -> Iterator[RenderableType]:
    info = report.engine
    about = {
        "engine": f"{info.engine} {info.engine_version}, numerics {info.numerics_version}",
        "back end": f"{info.backend}, on {info.hardware}",
        "cache": info.cache_mode,
        "model": f"{info.model.name} {info.model.commit or ''}",
        "tokenizer": info.model.tokenizer_sha256 or "the server's own",
        "fingerprint": report.fingerprint,
    }
    yield labelled(about.items())
    yield BLANK
    rows = (
        (
            trial.setting.name,
            ",".join(map(str, trial.conditions.batch_sizes)),
            trial.conditions.threads or "",
            "" if trial.conditions.cached_tokens is None else trial.conditions.cached_tokens,
            text((trial.logits_digest or "text only")[:12], "green" if trial.matches else "red"),
        )
        for trial in report.trials
    )
    yield table(rows, "trial", "batch sizes", "threads", "cached tokens", "logits")
    yield BLANK
    if found := report.difference:
        where = f" in “{found.trial}” at position {found.position}: the {found.cause} differed."
        yield status("failed") + text(f"{where} This engine's answers now carry no guarantee.")
    elif report.trials[0].logits_digest is None:
        weak = "That is weak evidence, and earns no guarantee: the server tells no logits."
        yield status("passed") + text(f": the same text in all {len(report.trials)} trials. {weak}")
    else:
        none = " It still gives no guarantee." if info.guarantee == "none" else ""
        yield status("passed") + text(f": the same bits in all {len(report.trials)} trials.{none}")
