"""Renders messages into segments with the model's chat template.

The template never sees a message's text, only a placeholder. So the text cannot steer it or be
altered by it, and a segment cannot depend on what another turn says.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from inference.engine import Message, Role, Segment
from inference.errors import InferenceError
from inference.model.files import ModelFiles
from inference.model.vocabulary import Vocabulary
from inference.prefixes import common_prefix
from onrecord.errors import Code

PLACEHOLDER = "\ue000"


class ChatTemplate:
    def __init__(self, files: ModelFiles, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary = files.name, vocabulary
        # Templates that want today's date ask for `strftime_now`; without it they use a fixed one.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        known = {**files.named_tokens, "raise_exception": _refuse, "enable_thinking": False}
        try:
            self._template = environment.from_string(files.chat_template, known)
        except TemplateError as error:
            raise self._unusable(str(error)) from error
        controls = sorted(vocabulary.control_tokens, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, controls)) or '(?!)'})")
        self._frames = lru_cache(maxsize=64)(self._find_frames)
        self._frames(("user",))

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        if not messages:
            raise InferenceError(Code.BAD_REQUEST, "a prompt needs at least one message.")
        frames = self._frames(tuple(message.role for message in messages))
        return tuple(
            self._segment(opening, self._vocabulary.readable(message.content), closing)
            for message, (opening, closing) in zip(messages, frames, strict=True)
        )

    def _segment(self, opening: str, content: str, closing: str) -> Segment:
        # Plain text and control tokens alternate. The content joins the plain text around it.
        *before, left = self._control.split(opening)
        right, *after = self._control.split(closing)
        tokens = []
        for index, piece in enumerate([*before, left + content + right, *after]):
            if index % 2:
                tokens.append(self._vocabulary.control_tokens[piece])
            elif piece:
                tokens += self._vocabulary.encode(piece)
        return Segment(text=opening + content + closing, token_ids=tuple(tokens))

    def _find_frames(self, roles: tuple[Role, ...]) -> list[tuple[str, str]]:
        """Returns the text that the template writes before and after each turn."""
        opening, *gaps = self._apply(roles, prompting=True).split(PLACEHOLDER)
        if len(gaps) != len(roles):
            raise self._unusable(f"it does not write each of the turns {', '.join(roles)} once")
        frames = []
        for count, gap in enumerate(gaps[:-1], start=1):
            # A turn ends with what would follow it if the conversation stopped there.
            ending = self._apply(roles[:count], prompting=False).rpartition(PLACEHOLDER)[2]
            closing = gap[: common_prefix(gap, ending)]
            for control in self._control.finditer(gap):
                if control.start() < len(closing) < control.end():
                    closing = gap[: control.start()]
            frames.append((opening, closing))
            opening = gap.removeprefix(closing)
        return [*frames, (opening, gaps[-1])]

    def _apply(self, roles: tuple[Role, ...], *, prompting: bool) -> str:
        messages = [{"role": role, "content": PLACEHOLDER} for role in roles]
        try:
            return self._template.render(messages=messages, add_generation_prompt=prompting)
        except (TemplateError, TypeError, ValueError) as error:
            raise self._unusable(str(error)) from error

    def _unusable(self, reason: str) -> InferenceError:
        return InferenceError(
            Code.UNSUPPORTED_MODEL, f"the chat template of {self._name} cannot be used: {reason}."
        )


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
