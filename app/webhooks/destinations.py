"""Reads webhook URLs and signing secrets, which come only from the operator's settings.

Error messages never quote a value, because a URL may hold a token.
"""

import base64
import hashlib
import hmac
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from app.settings import Settings
from onrecord.errors import Code, RefusalError

NAME_AND_URL = re.compile(r"(?:([\w-]{1,40})=)?(.*)", re.ASCII)
SECRET_PREFIX = "whsec_"
# The least that Standard Webhooks allows.
MIN_SECRET_BYTES = 24
SECRET_ADVICE = "Make one with: echo whsec_$(openssl rand -base64 32)"


@dataclass(frozen=True)
class Destination:
    name: str
    """Identifies it in logs, in metrics and in the cursors table."""
    url: str = field(repr=False)
    secrets: tuple[bytes, ...] = field(repr=False)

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
    given = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    secrets = tuple(map(_parse_secret, _split_list(given)))
    found: dict[str, Destination] = {}
    for number, item in enumerate(_split_list(settings.webhook_urls), 1):
        name, url = NAME_AND_URL.findall(item)[0]
        name = name or hashlib.sha256(url.encode(errors="replace")).hexdigest()[:12]
        if not _is_http_url(url):
            raise _invalid(
                f"Item {number} of ONRECORD_WEBHOOK_URLS is not of the form "
                "https://HOST/PATH or NAME=https://HOST/PATH."
            )
        if name in found:
            raise _invalid(f"Item {number} of ONRECORD_WEBHOOK_URLS repeats an earlier one's name.")
        found[name] = Destination(name, url, secrets)
    if found and not secrets:
        raise _invalid(f"ONRECORD_WEBHOOK_URLS needs ONRECORD_WEBHOOK_SECRET. {SECRET_ADVICE}")
    return list(found.values())


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https") and url.isprintable()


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
