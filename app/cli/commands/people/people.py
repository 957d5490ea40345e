"""Commands for the people who have signed on through the identity provider."""

from typing import Annotated

from typer import Argument, Typer

from app.cli import options as o
from app.cli.render.output import emit
from app.records.catalog.people import end_sessions
from app.state import catalog

people = Typer(help="People who have signed on.", no_args_is_help=True)


@people.command("list")
def list_people(as_json: o.AsJson = False) -> None:
    """List everyone who has signed on, with the roles that they last had."""
    with o.open_for_reading() as service:
        found = catalog.list_people(service.ledger)
    for person in found:
        emit(person, as_json, f"{person.person_id}  {person.name}: {', '.join(person.roles)}")


@people.command("sign-out")
def sign_out(
    person_id: Annotated[str, Argument(help="From `people list`.")], as_json: o.AsJson = False
) -> None:
    """End a person's console sessions, on every server."""
    with o.open_for_signing() as service:
        ended = end_sessions(service.ledger, person_id)
    emit({"sessions_ended": ended}, as_json, f"Sessions ended: {ended}.")
