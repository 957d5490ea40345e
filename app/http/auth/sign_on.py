"""OpenID Connect, through Authlib: the code flow for the console, and bearer tokens for the API."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingIssuerError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from authlib.oauth2.claims import ClaimsOption, JWTClaims

from app.records.append import replace_surrogates
from app.records.catalog.people import Person
from app.settings import Settings
from ledger.format.value import Value
from onrecord.errors import Code, RefusalError

TIMEOUT_SECONDS = 10
# How far the provider's clock may differ from ours.
LEEWAY_SECONDS = 30
# The longest that a key which the provider has withdrawn is still trusted.
KEYS_SECONDS = 3600


class Attempt(Value):
    """What the browser keeps while it is away at the provider, so that any server can finish."""

    state: str
    nonce: str
    code_verifier: str
    redirect_uri: str
    next: str


class SignOn:
    """Turns a provider's tokens into people. It knows no ledger, and gives no roles."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._issuer = settings, settings.oidc_issuer or ""
        secret = settings.oidc_client_secret
        self._client = StarletteOAuth2App(
            StarletteIntegration("oidc"),
            client_id=settings.oidc_client_id,
            client_secret=secret.get_secret_value() if secret else None,
            server_metadata_url=f"{self._issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": f"openid {settings.oidc_scopes}",
                "code_challenge_method": "S256",
                "timeout": TIMEOUT_SECONDS,
            },
        )
        self._keys_expire_at = 0.0

    async def begin(self, redirect_uri: str, next_: str) -> tuple[str, Attempt]:
        """Returns the provider's address for the browser, and what `finish` will need."""
        with self._translate_errors("Sign-on failed"):
            made = await self._client.create_authorization_url(redirect_uri)
        return made["url"], Attempt(**made, redirect_uri=redirect_uri, next=next_)

    async def finish(self, attempt: Attempt, code: str) -> Person:
        with self._translate_errors("Sign-on failed"):
            await self._refresh_keys()
            tokens = await self._client.fetch_access_token(
                attempt.redirect_uri, code=code, code_verifier=attempt.code_verifier
            )
            claims = await self._client.parse_id_token(tokens, attempt.nonce, leeway=LEEWAY_SECONDS)
            if claims is None:
                raise ValueError("the provider sent no ID token")
            person = self._person(claims)
            # In the code flow, a provider may leave everything but the subject out of the token.
            has_more = "userinfo_endpoint" in self._client.server_metadata
            if has_more and not (person.groups and person.name):
                more = await self._client.userinfo(token={**tokens, "userinfo": claims})
                person = self._person({**more, **claims})
            return person

    async def verify_bearer(self, token: str) -> Person:
        """Checks a JWT access token's signature, issuer, audience and expiry."""
        required: dict[str, ClaimsOption] = {
            "iss": {"essential": True},
            "sub": {"essential": True},
            "exp": {"essential": True},
            "aud": {"essential": True, "value": self._settings.oidc_audience or ""},
        }
        with self._translate_errors("This bearer token is refused"):
            await self._refresh_keys()
            # Authlib's client has the provider's keys, and follows their rotation, only here.
            claims = await self._client.parse_id_token(
                {"id_token": token}, None, required, JWTClaims, LEEWAY_SECONDS
            )
            return self._person(claims or {})

    async def _refresh_keys(self) -> None:
        if time.monotonic() >= self._keys_expire_at:
            await self._client.fetch_jwk_set(force=True)
            self._keys_expire_at = time.monotonic() + KEYS_SECONDS

    def _person(self, claims: Mapping[str, Any]) -> Person:
        found = _claim(claims, self._settings.oidc_groups_claim)
        groups = found if isinstance(found, list) else [found]
        login = claims.get("email") or claims.get("preferred_username")
        name = claims.get("name")
        shown = f"{name} ({login})" if name and login and name != login else name or login
        return Person(
            issuer=claims["iss"],
            subject=claims["sub"],
            name=replace_surrogates(str(shown or "")).strip() or None,
            groups=tuple(replace_surrogates(each) for each in groups if isinstance(each, str)),
        )

    @contextlib.contextmanager
    def _translate_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, MismatchingIssuerError) as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise RefusalError(
                Code.PROVIDER_UNAVAILABLE,
                f"The identity provider {self._issuer} cannot be used: {cause.rstrip('.')}. "
                "Try again, or check ONRECORD_OIDC_ISSUER.",
            ) from None
        except (AuthlibBaseError, ValueError) as error:
            raise RefusalError(Code.UNAUTHORIZED, f"{what}: {str(error).rstrip('.')}.") from None


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """A claim by its name, which may hold dots, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(inner, rest) if isinstance(inner := claims.get(first), dict) else None
