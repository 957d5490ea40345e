"""Reads webhook URLs and signing secrets, which come only from the operator's settings.

Error messages never quote a value, because a URL may hold a token.
"""

import base64
import hashlib
import hmac
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from app.settings import Settings, is_http_url
from onrecord.errors import Code, RefusalError

log = structlog.get_logger()

NAME_AND_URL = re.compile(r"(?:([\w-]{1,40})=)?(.*)", re.ASCII)
SECRET_PREFIX = "whsec_"
# The prefix tells a name from a secret's own padding.
NAME_AND_SECRET = re.compile(rf"(?:([\w-]{{1,40}})=(?={SECRET_PREFIX}))?(.*)", re.ASCII)
# The least that Standard Webhooks allows.
MIN_SECRET_BYTES = 24
SECRET_ADVICE = "Make one with: echo whsec_$(openssl rand -base64 32)"


@dataclass(frozen=True)
class Destination:
    name: str
    """Identifies it in logs, in metrics and in the cursors table."""
    url: str = field(repr=False)
    secrets: tuple[bytes, ...] = field(repr=False)

    @property
    def url_digest(self) -> str:
        return _digest(self.url)

    def headers(self, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
        """Returns headers with one signature for each secret, so that secrets can be rotated."""
        signed = f"{message_id}.{timestamp}.".encode() + body
        digests = (hmac.digest(secret, signed, "sha256") for secret in self.secrets)
        return {
            "Content-Type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(timestamp),
            "webhook-signature": " ".join(f"v1,{base64.b64encode(d).decode()}" for d in digests),
        }


def read_destinations(settings: Settings) -> list[Destination]:
    secrets = _read_secrets(settings)
    found: dict[str, Destination] = {}
    for number, item in enumerate(_split_list(settings.webhook_urls), 1):
        name, url = NAME_AND_URL.findall(item)[0]
        name = name or _digest(url)
        if not is_http_url(url):
            raise _invalid(
                f"Item {number} of ONRECORD_WEBHOOK_URLS is not of the form "
                "https://HOST/PATH or NAME=https://HOST/PATH."
            )
        if name in found:
            raise _invalid(f"Item {number} of ONRECORD_WEBHOOK_URLS repeats an earlier one's name.")
        if not (own := secrets.get(name) or secrets.get("")):
            raise _invalid(
                f"Item {number} of ONRECORD_WEBHOOK_URLS needs ONRECORD_WEBHOOK_SECRET to hold a "
                f"secret for it, as NAME={SECRET_PREFIX}... {SECRET_ADVICE}"
            )
        found[name] = Destination(name, url, tuple(own))
    # A mistyped name would leave its destination with the shared secret.
    if found and secrets.keys() - {"", *found}:
        raise _invalid("ONRECORD_WEBHOOK_SECRET has a name that is not in ONRECORD_WEBHOOK_URLS.")
    return list(found.values())


def warn_of_shared_secrets(destinations: Sequence[Destination]) -> None:
    uses = Counter(secret for each in destinations for secret in set(each.secrets))
    if names := [each.name for each in destinations if any(uses[s] > 1 for s in each.secrets)]:
        log.warning(
            "destinations share a secret, so each could forge the others' webhooks",
            destinations=names,
            advice=f"Give each its own in ONRECORD_WEBHOOK_SECRET, as NAME={SECRET_PREFIX}...",
        )


def _read_secrets(settings: Settings) -> dict[str, list[bytes]]:
    """The secrets by destination. Those under "" serve every destination that has none."""
    given = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    secrets: dict[str, list[bytes]] = {}
    for item in _split_list(given):
        name, secret = NAME_AND_SECRET.findall(item)[0]
        secrets.setdefault(name, []).append(_parse_secret(secret))
    return secrets


def _digest(url: str) -> str:
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:12]


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _parse_secret(text: str) -> bytes:
    try:
        secret = base64.b64decode(text.removeprefix(SECRET_PREFIX), validate=True)
    except ValueError:
        secret = b""
    if not text.startswith(SECRET_PREFIX) or len(secret) < MIN_SECRET_BYTES:
        raise _invalid(
            f"ONRECORD_WEBHOOK_SECRET must be {SECRET_PREFIX} and the base64 of at least "
            f"{MIN_SECRET_BYTES} random bytes. {SECRET_ADVICE}"
        )
    return secret


def _invalid(detail: str) -> RefusalError:
    return RefusalError(Code.INVALID_SETTING, detail)
