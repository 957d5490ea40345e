"""Commands for API keys, extractors and models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from app.audit.compare.retirement import of_retiring_model, of_retiring_version
from app.cli import options as o
from app.cli.files import write_file
from app.cli.render.output import emit, emit_table, print_note
from app.extraction.builtin import starter_file
from app.records.catalog import engines, principals
from app.records.catalog import extractors as versions
from app.state import catalog
from app.state.catalog import Retirement
from ledger.format.contents import Contents
from ledger.format.events import Role
from onrecord.errors import Code, RefusalError

keys = Typer(help="API keys.", no_args_is_help=True)
extractors = Typer(help="What to extract, in versions that never change.", no_args_is_help=True)
models = Typer(help="The models and engines that have answered.", no_args_is_help=True)


@keys.command("create")
def create_key(
    role: Annotated[Role, Option(help="An auditor reads all and writes nothing.")],
    name: Annotated[str | None, Option(help="Who holds it. Explanations show this name.")] = None,
    expires: Annotated[
        str | None, Option(metavar="WHEN", help="Its last day, a time, or such as 90d or 12h.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Print a new API key. It is shown this once."""
    with o.open_for_writing() as (service, actor):
        new = principals.create_key(service.ledger, role, name, actor=actor, expires=expires)
    emit(new, as_json, new.key)


@keys.command("list")
def list_keys(as_json: o.AsJson = False) -> None:
    """List the keys, without their secrets."""
    with o.open_for_reading() as service:
        found = catalog.list_keys(service.ledger)
    rows = ((k.key_id, k.role, k.name, k.created_at[:10], _end_of(k)) for k in found)
    emit_table(found, as_json, rows, "id", "role", "name", "created", "ends")


def _end_of(key: catalog.KeyView) -> str:
    return f"revoked {key.revoked_at[:10]}" if key.revoked_at else (key.expires_at or "")[:10]


@keys.command("revoke")
def revoke_key(
    key_id: Annotated[str, Argument(help="From `keys list`.")], as_json: o.AsJson = False
) -> None:
    """Stop a key from working, at once."""
    with o.open_for_writing() as (service, actor):
        revoked = principals.revoke_key(service.ledger, key_id, actor=actor)
    emit(revoked, as_json, f"Revoked {key_id}.")


@extractors.command("init")
def init_extractor(
    name: Annotated[str, Argument(help="The new extractor's name.")] = "my-extractor",
    output: Annotated[Path | None, Option("--output", "-o", help="By default NAME.yaml.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a commented starter file."""
    if name.endswith((".yaml", ".yml")):
        name, output = Path(name).stem, output or Path(name)
    source, path = starter_file(name), output or Path(f"{name}.yaml")
    if path.is_file():
        raise RefusalError(
            Code.UNWRITABLE, f"{path} exists already. Move it, or choose another name."
        )
    write_file(path, source.encode())
    advice = f"Wrote {path}. Edit it, then run: onrecord extract FILE --extractor {path}"
    emit({"path": str(path)}, as_json, advice)


@extractors.command("register")
def register_extractor(
    file: Path,
    candidate: Annotated[
        bool, Option("--candidate", help="Used only as NAME@VERSION, to try it.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """Add a version from a YAML, JSON or JSON Schema file."""
    extractor = o.read_extractor(file)
    with o.open_for_writing() as (service, actor):
        version = versions.register(service.ledger, extractor, actor=actor, candidate=candidate)
        emit(catalog.view_extractor(version, Contents(service.ledger.parts)), as_json, version.id)


@extractors.command("list")
def list_extractors(as_json: o.AsJson = False) -> None:
    """List every version. With --json, its whole definition too."""
    with o.open_for_reading() as service:
        found = versions.list_available(service.ledger)
    live = {x.name: x.version for x in found if not (x.retired or x.candidate)}

    def use(x: catalog.ExtractorView) -> str:
        return "live" if live.get(x.name) == x.version else "candidate" if x.candidate else ""

    rows = (
        (f"{x.name}@{x.version}", use(x), ", ".join(x.definition.field_names), _retired(x.retired))
        for x in found
    )
    emit_table(found, as_json, rows, "extractor", "use", "fields", "retired")


@extractors.command("retire")
def retire_extractor(
    version_id: Annotated[str, Argument(metavar="NAME@VERSION")],
    reason: o.Reason,
    as_json: o.AsJson = False,
) -> None:
    """Stop new extractions with a version. What it concluded stays on record."""
    with o.open_for_writing() as (service, actor):
        consequences = of_retiring_version(service.ledger, version_id)
        version = versions.retire(service.ledger, version_id, reason, actor=actor)
        view = catalog.view_extractor(version, Contents(service.ledger.parts))
    emit(view, as_json, f"Retired. See what rests on it: onrecord impact --extractor {version.id}")
    for sentence in consequences.sentences:
        print_note(sentence)


@models.command("list")
def list_models(as_json: o.AsJson = False) -> None:
    """List each engine and model on record."""
    with o.open_for_reading() as service:
        found = catalog.list_engines(service.ledger)
    rows = ((e.model.name, e.engine, e.backend, e.guarantee, _retired(e.retired)) for e in found)
    emit_table(found, as_json, rows, "model", "engine", "back end", "guarantee", "retired")


@models.command("retire")
def retire_model(
    model: Annotated[str, Argument(help="Its name, or the SHA-256 of its weights.")],
    reason: o.Reason,
    as_json: o.AsJson = False,
) -> None:
    """Stop new extractions with a model. What it concluded stays on record."""
    with o.open_for_writing() as (service, actor):
        consequences = of_retiring_model(service.ledger, model)
        retired = engines.retire_model(service.ledger, model, reason, actor=actor)
    for view in retired:
        emit(view, as_json, f"Retired {view.model.name} on {view.engine_id}.")
    for sentence in consequences.sentences:
        print_note(sentence)
    print_note(f"See what rests on it: onrecord impact --model {model}")


def _retired(retirement: Retirement | None) -> str:
    return f"{retirement.time[:10]}: {retirement.reason}" if retirement else ""
