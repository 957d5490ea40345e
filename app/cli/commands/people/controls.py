"""Commands for the controls on an extractor."""

from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from app.cli import options as o
from app.cli.render.output import emit, emit_table, format_time
from app.records.catalog.controls import set_controls
from app.state.catalog import name_principals
from app.state.controls import list_controls
from ledger.format.events import AmountLimit, Controls, DecisionNeeds

controls = Typer(help="Who must approve, and what a decision needs.", no_args_is_help=True)


@controls.command("set")
def set_(
    extractor: Annotated[str, Argument(help="Its name. Controls hold for every version.")],
    reason: o.Reason,
    separate_approver: Annotated[
        bool | None, Option(help="A correction needs the approval of somebody else.")
    ] = None,
    second_approver: Annotated[
        str | None,
        Option(metavar="FIELD=AMOUNT", help="Above it, two people must approve. Or `off`."),
    ] = None,
    decision_needs: Annotated[
        DecisionNeeds | None, Option(help="What a conclusion must be before a decision.")
    ] = None,
    decide_once: Annotated[bool | None, Option(help="One decision for each document.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Change the controls that you name. The others stay as they are."""
    given = {
        "separate_approver": separate_approver,
        "decision_needs": decision_needs,
        "decide_once": decide_once,
    }
    changes: dict[str, object] = {name: each for name, each in given.items() if each is not None}
    if second_approver is not None:
        changes["second_approver"] = _parse_limit(second_approver)
    with o.open_for_writing() as (service, actor):
        change = set_controls(service.ledger, extractor, changes, reason, actor=actor)
    emit(change, as_json, f"Controls on {extractor}: {_describe(change.controls)}.")


@controls.command("list")
def list_(as_json: o.AsJson = False) -> None:
    """List every change. An extractor's last one is in force."""
    with o.open_for_reading() as service:
        found, names = list_controls(service.ledger), name_principals(service.ledger)
    rows = (
        (x.extractor, _describe(x.controls), format_time(x.time), names.get(x.actor_id), x.reason)
        for x in found
    )
    emit_table(found, as_json, rows, "extractor", "controls", "since", "set by", "reason")


def _parse_limit(text: str) -> AmountLimit | None:
    if text == "off":
        return None
    field, equals, above = text.partition("=")
    if not equals:
        raise BadParameter("write --second-approver like total=10000, or off.")
    return AmountLimit(field=field.strip(), above=above.strip())


def _describe(controls: Controls) -> str:
    limit, needs = controls.second_approver, controls.decision_needs
    phrases = [
        "whoever corrected cannot approve" if controls.separate_approver else "",
        f"two approvers if {limit.field} is above {limit.above}" if limit else "",
        f"a decision needs an {needs} conclusion" if needs != "nothing" else "",
        "one decision for each document" if controls.decide_once else "",
    ]
    return "; ".join(filter(None, phrases)) or "none"
