"""Settings, each from an environment variable that begins with ONRECORD_."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import urlsplit

from platformdirs import user_data_dir
from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from inference.loading import (
    DEFAULT_MAX_BATCH,
    DEFAULT_MODEL,
    DEFAULT_TIMEOUT,
    IMPLEMENTATIONS,
    EngineOptions,
)
from ledger.format.events import Role
from ledger.store.ledger import DEFAULT_WORKSPACE
from onrecord.errors import Code, RefusalError

ROLES: tuple[Role, ...] = tuple(sorted(get_args(Role)))
# GROUP=ROLE. A group may be a directory's name, such as CN=Payables,OU=Staff.
GRANT = re.compile(
    rf"\s*((?:(?i:cn|ou|dc|o|l|st|c)=[^,]+,)*?[^,]+?)\s*=\s*({'|'.join(ROLES)})\s*(?:,|$)"
)
# Under one of these, a path that the proxy has stripped would look like one that it has not.
OWN_PATHS = ("console", "v1", "docs", "healthz", "readyz", "metrics", "openapi.json")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _default_home() -> Path:
    """The system's own folder, unless a home already exists where Linux keeps it."""
    if not (folder := os.environ.get("XDG_DATA_HOME")):
        as_on_linux = Path.home() / ".local" / "share"
        folder = str(as_on_linux) if (as_on_linux / "onrecord").exists() else user_data_dir()
    return Path(folder) / "onrecord"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ONRECORD_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=_default_home)
    database_url: str | None = Field(default=None, repr=False)
    workspace: str = DEFAULT_WORKSPACE
    engine: str = "exact"
    model: str = DEFAULT_MODEL
    cascade_models: str = ""
    cascade_url: str | None = Field(default=None, repr=False)
    cascade_key: SecretStr | None = None
    head_model: str | None = None
    auto_train: bool = True
    numerics: int | None = Field(default=None, ge=1, le=max(IMPLEMENTATIONS["exact"]))
    backend: Literal["numba", "torch"] = "numba"
    device: str = "cpu"
    threads: int | None = Field(default=None, ge=1, le=1024)
    max_batch: int = Field(default=DEFAULT_MAX_BATCH, ge=1, le=1024)
    cache_mb: int | None = Field(default=None, ge=1)
    engine_url: str | None = Field(default=None, repr=False)
    engine_key: SecretStr | None = None
    engine_context: int | None = Field(default=None, ge=64)
    engine_timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0, le=86_400)
    allow_unguaranteed: bool = False
    max_attempts: int = Field(default=10, ge=1, le=1000)
    max_pending: int = Field(default=10_000, ge=1)
    webhook_urls: str = Field(default="", repr=False)
    webhook_secret: SecretStr | None = None
    witnesses: str = Field(default="", repr=False)
    witness_seconds: float = Field(default=60, ge=1, le=86_400)
    timestamp_urls: str = Field(default="", repr=False)
    timestamp_roots: Path | None = None
    timestamp_seconds: float = Field(default=600, ge=1, le=86_400)
    verify_hours: float = Field(default=24, ge=0, le=8784)
    min_retention_days: int = Field(default=0, ge=0, le=365_000)
    path_prefix: str = ""
    session_hours: float = Field(default=12, gt=0, le=720)
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_audience: str | None = None
    oidc_issuer: str | None = None
    oidc_redirect_url: str | None = None
    oidc_scopes: str = "profile email"
    oidc_groups_claim: str = "groups"
    oidc_roles: str = ""

    @field_validator("path_prefix")
    @classmethod
    def _plain_path(cls, given: str) -> str:
        prefix = f"/{given.strip().strip('/')}".removesuffix("/")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
            raise ValueError("write a path alone, such as /tools/onrecord, in letters and digits")
        if prefix and prefix.split("/")[1] in OWN_PATHS:
            raise ValueError(f"it cannot begin with one of onrecord's own: {', '.join(OWN_PATHS)}")
        return prefix

    @field_validator("oidc_issuer")
    @classmethod
    def _usable_issuer(cls, issuer: str | None, info: ValidationInfo) -> str | None:
        if bool(issuer) != bool(info.data.get("oidc_client_id") or info.data.get("oidc_audience")):
            raise ValueError(
                "it goes with ONRECORD_OIDC_CLIENT_ID (for the console), ONRECORD_OIDC_AUDIENCE "
                "(for the API), or both"
            )
        url = urlsplit(issuer or "")
        is_safe = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK)
        if issuer and not is_safe:
            raise ValueError("it must begin with https://, unless it is on this host")
        return issuer

    @field_validator("oidc_roles")
    @classmethod
    def _only_grants(cls, grants: str) -> str:
        if GRANT.sub("", grants).strip():
            raise ValueError(f"write GROUP=ROLE,GROUP=ROLE, with the roles {', '.join(ROLES)}")
        return grants

    def roles_of(self, groups: Collection[str]) -> tuple[Role, ...]:
        given = {role for group, role in GRANT.findall(self.oidc_roles) if group in groups}
        return tuple(role for role in ROLES if role in given)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    def in_workspace(self, name: str) -> "Settings":
        return self.model_copy(update={"workspace": name})

    def in_scratch_home(self, home: Path) -> "Settings":
        """The same models, on an embedded ledger of its own."""
        place = {"home": home, "database_url": None, "workspace": DEFAULT_WORKSPACE}
        return self.model_copy(update=place)

    @property
    def ledger_file(self) -> Path:
        return self.home / "ledger.db"

    @property
    def url(self) -> str:
        return self.database_url or f"sqlite:///{self.ledger_file}"

    @property
    def cascade_model_names(self) -> tuple[str, ...]:
        return tuple(name for each in self.cascade_models.split(",") if (name := each.strip()))

    @property
    def engine_options(self) -> EngineOptions:
        return EngineOptions(
            engine=self.engine,
            numerics=self._numerics_of(self.engine),
            backend=self.backend,
            model=self.model,
            device=self.device,
            threads=self.threads,
            max_batch=self.max_batch,
            cache_mb=self.cache_mb,
            timeout=self.engine_timeout,
            url=self.engine_url,
            context=self.engine_context,
            key=self.engine_key.get_secret_value() if self.engine_key else None,
            allow_unguaranteed=self.allow_unguaranteed,
        )

    @property
    def head_options(self) -> EngineOptions:
        """Heads run on `exact`, beside any other engine."""
        model = self.head_model or (self.model if self.engine == "exact" else DEFAULT_MODEL)
        if (self.engine, self.model) == ("exact", model):
            return self.engine_options
        return replace(self.engine_options.beside("exact", self.numerics), model=model)

    def cascade_options(self, name: str) -> EngineOptions:
        """The options of a second model: MODEL on the configured engine, or ENGINE:MODEL."""
        engine, _, model = name.partition(":")
        if not (model and engine in IMPLEMENTATIONS):
            engine, model = self.engine, name
        options = self.engine_options.beside(engine, self._numerics_of(engine))
        options = replace(options, model=model)
        if self.cascade_url:
            # One server's key is never sent to the other.
            key = self.cascade_key.get_secret_value() if self.cascade_key else None
            options = replace(options, url=self.cascade_url, key=key)
        return options

    def _numerics_of(self, engine: str) -> int | None:
        return self.numerics if engine == "exact" else None


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable()


def load_default_settings() -> Settings:
    """For a command that concerns every workspace, whatever ONRECORD_WORKSPACE says."""
    return load_settings().in_workspace(DEFAULT_WORKSPACE)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        name = f"ONRECORD_{str(first['loc'][0]).upper()}"
        raise RefusalError(
            Code.INVALID_SETTING, f"{name} is {first['input']!r}: {first['msg']}."
        ) from None
