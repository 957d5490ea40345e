"""A workspace's settings: where it is kept, and what is set for it alone."""

from collections.abc import Mapping, Set
from pathlib import Path

from pydantic import ValidationError

from app.settings import Settings
from ledger.database.connections import SQLITE_PREFIX
from ledger.database.postgresql import with_schema
from onrecord.errors import Code, RefusalError

FOLDER = "workspaces"
SCHEMA_PREFIX = "onrecord_"

# The environment's value is that of `default` alone: it names people, or parties that get data.
OWN = frozenset({"webhook_urls", "webhook_secret", "witnesses", "oidc_roles"})
# The environment's value holds for each workspace that sets none.
INHERITED = frozenset(
    {
        "auto_train",
        "max_pending",
        "min_retention_days",
        "session_hours",
        "verify_hours",
        "witness_seconds",
        "timestamp_urls",
        "timestamp_roots",
        "timestamp_seconds",
    }
)
# What a restore sets again. The rest name hosts, files or people, which a copy must not take over.
RESTORED = INHERITED - {"timestamp_urls", "timestamp_roots"}


def require_known(names: Set[str]) -> None:
    if unknown := names - OWN - INHERITED:
        raise RefusalError(
            Code.INVALID_SETTING,
            f"{min(unknown)[:60]!r} cannot be set for a workspace. "
            f"These can: {', '.join(sorted(OWN | INHERITED))}.",
        )


def workspace_settings(server: Settings, name: str, given: Mapping[str, str]) -> Settings:
    """Every setting that it cannot have for itself, such as the model, is the server's."""
    require_known(given.keys())
    place = {"home": server.home / FOLDER / name, "database_url": _url(server, name)}
    defaults = {each: Settings.model_fields[each].default for each in OWN}
    try:
        # With every field given, the environment has no say.
        return Settings(**{**dict(server), **place, **defaults, **given, "workspace": name})
    except ValidationError as error:
        first = error.errors()[0]
        setting = ".".join(map(str, first["loc"])) or "a setting"
        detail = f"In the workspace {name}, {setting} is invalid: {first['msg']}."
        raise RefusalError(Code.INVALID_SETTING, detail) from None


def _url(server: Settings, name: str) -> str:
    """Beside the ledger of `default`, so that homes that share it share the workspaces too."""
    if not server.url.startswith(SQLITE_PREFIX):
        return with_schema(server.url, f"{SCHEMA_PREFIX}{name}")
    folder = Path(server.url.removeprefix(SQLITE_PREFIX)).absolute().parent
    return f"{SQLITE_PREFIX}{folder / FOLDER / name / server.ledger_file.name}"
