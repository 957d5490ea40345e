"""Withholds from a server's response whatever tells of its prefix cache, and says where."""

import json
import re

from inference.engine import Exchange, Remote

# Token counts and timings go by a different name on each server, so this lists what stays.
KEPT_MEMBERS = ("id", "object", "created", "model", "system_fingerprint", "choices", "error")
WITHHELD = '"[withheld]"'
_MEMBER_NAME = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')


def without_usage(remote: Remote) -> Remote:
    return remote.model_copy(update={"exchanges": tuple(map(_without_usage, remote.exchanges))})


def _without_usage(exchange: Exchange) -> Exchange:
    try:
        body = json.loads(exchange.response)
    except (ValueError, RecursionError):
        return exchange
    if not isinstance(body, dict) or "choices" not in body:
        return exchange
    return exchange.model_copy(update={"response": _withhold_values(exchange.response)})


def _withhold_values(body: str) -> str:
    """Cuts the text of a JSON object instead of writing it anew, so that the rest is verbatim."""
    pieces, end, decoder = [], 0, json.JSONDecoder()
    while name := _MEMBER_NAME.match(body, end):
        _, end = decoder.raw_decode(body, name.end())
        is_kept = json.loads(name[1]) in KEPT_MEMBERS
        pieces += [name[0], body[name.end() : end] if is_kept else WITHHELD]
    return "".join(pieces) + body[end:]
