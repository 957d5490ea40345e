"""The steps that the stories of a golden ledger are written in."""

import io
import json
import os
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

from app.cli.main import run
from tests.inference.servers import Scripted, completion


def onrecord(*arguments, status=0, **settings):
    """Runs a command in this process, and gives its lines of JSON. `status=None` takes any."""
    variables = {f"ONRECORD_{name.upper()}": str(value) for name, value in settings.items()}
    with mock.patch.dict(os.environ, variables), redirect_stdout(io.StringIO()) as printed:
        ended = run([*map(str, arguments), "--json"])
    assert status in (ended, None), printed.getvalue()
    return [json.loads(line) for line in printed.getvalue().splitlines()]


def register(definition):
    Path("extractor.yaml").write_text(definition)
    onrecord("extractors", "register", "extractor.yaml")


def extract(name, content, *options, extractor="bill", **settings):
    """Gives the new document's id."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    [done] = onrecord("extract", name, "--extractor", extractor, *options, **settings)
    return done["document_id"]


@contextmanager
def answering(**answer):
    """Gives the settings of a server that always gives this answer, and needs no model."""
    with Scripted(usual=lambda _: completion(json.dumps(answer))) as server:
        yield {"engine": "openai", "engine_url": server.url, "model": "m"}
