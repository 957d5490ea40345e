"""Renders Jinja templates, with every value escaped."""

import contextlib
from datetime import datetime
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from app.audit.explain.fragility import describe_chance, describe_fragility
from app.audit.search.statistics import count_active
from app.audit.verify.runs import Verification, standing_failure
from app.console.assets import ASSETS
from app.http.auth.access import server_of
from app.http.auth.workspaces import host_of
from app.http.prefix import public_path
from app.state.changes import display_field
from onrecord.errors import LedgerError

# The highest count that the review queue's badge shows.
MAX_BADGE = 999
# A browser drops or rewrites control characters, and obeys those that reorder text.
_REPLACEMENTS = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\t\n"}
_REPLACEMENTS |= dict.fromkeys([0x202D, 0x202E, *range(0xD800, 0xE000)], 0xFFFD)


def replace_controls(text: str) -> str:
    return text.translate(_REPLACEMENTS)


def url(path: str, **query: object) -> str:
    """Every address on a page goes through this, which adds the server's path prefix."""
    return public_path(_with_query(path, query))


def _with_query(path: str, query: dict[str, object]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _finalize(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return replace_controls(str(value)) if is_plain else value


def _format_time(time: str, pattern: str = "%d %b %Y, %H:%M:%S") -> str:
    moment = datetime.fromisoformat(time)
    return moment.strftime(pattern.replace("%d", str(moment.day)))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


_templates = Environment(
    loader=PackageLoader("app.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"url": url, "assets": ASSETS, "max_badge": MAX_BADGE}
_templates.filters |= {
    "when": _format_time,
    "counted": _count,
    "display": display_field,
    "describe_fragility": describe_fragility,
    "odds": describe_chance,
    "number": "{:,}".format,
    "words": lambda code: code.replace("_", " "),
    "sentence": lambda text: text if text.endswith(".") else f"{text}.",
}


def render(
    request: Request, template: str, status: int = HTTPStatus.OK, /, **context: object
) -> HTMLResponse:
    scope = request.scope
    shared = {"session": scope.get("session"), "may": scope.get("may", ()), "waiting": 0}
    shared["failed_verification"] = _standing_failure(request) if shared["session"] else None
    # With `default` alone, the console says nothing of workspaces.
    has_several = host_of(request).has_several
    shared["workspace"] = server_of(request).service.ledger.workspace if has_several else None
    return HTMLResponse(_templates.get_template(template).render(shared | context), status)


def _standing_failure(request: Request) -> Verification | None:
    # The page may be the one that says that the database is away.
    with contextlib.suppress(LedgerError):
        return standing_failure(server_of(request).service.ledger)
    return None


def page(
    request: Request, template: str, status: int = HTTPStatus.OK, /, **context: object
) -> HTMLResponse:
    """Renders a full page, which also queries the length of the review queue."""
    ledger = server_of(request).service.ledger
    waiting = count_active(ledger, "needs_review", MAX_BADGE + 1)
    return render(request, template, status, waiting=waiting, **context)


def redirect(path: str, **query: object) -> RedirectResponse:
    return RedirectResponse(_with_query(path, query), HTTPStatus.SEE_OTHER)
