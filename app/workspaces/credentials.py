"""A key or a session's token begins with its workspace's name, unless that is `default`."""

import secrets

from ledger.store.ledger import DEFAULT_WORKSPACE

KEY_PREFIX = "onr_"


def new_secret(workspace: str) -> str:
    secret = secrets.token_urlsafe(32)
    return secret if workspace == DEFAULT_WORKSPACE else f"{workspace}.{secret}"


def workspace_of(secret: str) -> str:
    """Says only where to look it up. The name is hashed with the rest, so it cannot be changed."""
    name, has_name, _ = secret.partition(".")
    return name if has_name else DEFAULT_WORKSPACE


def workspace_of_key(key: str) -> str:
    return workspace_of(key.removeprefix(KEY_PREFIX))
