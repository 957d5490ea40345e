"""Compiles a chat template with the tags, filters and variables that transformers gives it."""

import json
from collections.abc import Mapping
from datetime import date
from functools import partial
from typing import NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes no output."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def compile_template(source: str, named_tokens: Mapping[str, str], today: date) -> Template:
    """Raises TemplateError. Thinking is turned off, where the template has a switch for it."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols]
    )
    # Jinja's own filter escapes HTML.
    environment.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    variables = {
        **named_tokens,
        "tools": None,
        "documents": None,
        "enable_thinking": False,
        "raise_exception": _refuse,
        "strftime_now": today.strftime,
    }
    return environment.from_string(source, variables)


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
