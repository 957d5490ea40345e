"""Takes out of a server's response whatever tells of its prefix cache."""

import json

from inference.engine import Exchange, Remote

# Token counts and timings go by a different name on each server, so this lists what stays.
KEPT_MEMBERS = ("id", "object", "created", "model", "system_fingerprint", "choices", "error")


def without_usage(remote: Remote) -> Remote:
    return remote.model_copy(update={"exchanges": tuple(map(_without_usage, remote.exchanges))})


def _without_usage(exchange: Exchange) -> Exchange:
    try:
        body = json.loads(exchange.response)
    except (ValueError, RecursionError):
        return exchange
    if not isinstance(body, dict) or "choices" not in body:
        return exchange
    kept = {name: value for name, value in body.items() if name in KEPT_MEMBERS}
    return exchange.model_copy(update={"response": json.dumps(kept)})
