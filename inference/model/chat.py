"""Renders messages into segments with the model's chat template.

The template never sees a message's text, only a numbered placeholder. So the text cannot steer it
or be altered by it. What the template writes is cut into a *frame* for each message, and the texts
are filled in when a frame is tokenised.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

from jinja2 import TemplateError

from inference.engine import Message, Role, Segment
from inference.errors import InferenceError
from inference.model.files import ModelFiles
from inference.model.template import compile_template
from inference.model.vocabulary import Vocabulary
from inference.prefixes import common_prefix
from onrecord.errors import Code

PLACEHOLDER = re.compile("\ue000(\\d+)\ue001")
OPEN_THOUGHT = re.compile(r"<think>(\s*)\Z")

Turn = dict[str, str]


class ChatTemplate:
    def __init__(self, files: ModelFiles, vocabulary: Vocabulary) -> None:
        self._name, self._vocabulary = files.name, vocabulary
        # Read once, so that midnight cannot fall between two trials of a probe. The date goes on
        # record as part of each prompt, and a replay runs the stored tokens.
        today = datetime.now(UTC).date()
        try:
            self._template = compile_template(files.chat_template, files.named_tokens, today)
        except TemplateError as error:
            raise self._unusable(str(error)) from error
        controls = sorted(vocabulary.control_tokens, key=len, reverse=True)
        self._control = re.compile(f"({'|'.join(map(re.escape, controls)) or '(?!)'})")
        self._frames = lru_cache(maxsize=64)(self._find_frames)
        self._frames(("system", "user"))

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        if not messages:
            raise InferenceError(Code.BAD_REQUEST, "a prompt needs at least one message.")
        texts = [self._vocabulary.readable(message.content) for message in messages]
        frames = self._frames(tuple(message.role for message in messages))
        return tuple(self._segment(frame, texts) for frame in frames)

    def _segment(self, frame: str, texts: Sequence[str]) -> Segment:
        # Plain text and control tokens alternate. A message joins the plain text around it.
        pieces = [
            PLACEHOLDER.sub(lambda found: texts[int(found[1])], piece)
            for piece in self._control.split(frame)
        ]
        tokens = []
        for index, piece in enumerate(pieces):
            if index % 2:
                tokens.append(self._vocabulary.control_tokens[piece])
            elif piece:
                tokens += self._vocabulary.encode(piece)
        return Segment(text="".join(pieces), token_ids=tuple(tokens))

    def _find_frames(self, roles: tuple[Role, ...]) -> list[str]:
        turns = [{"role": role, "content": _placeholder(n)} for n, role in enumerate(roles)]
        prompt = _close_thought(self._write_prompt(turns))
        cuts = [self._end_of_turn(prompt, turns, index) for index in range(len(turns) - 1)]
        return [prompt[start:end] for start, end in pairwise([0, *cuts, len(prompt)])]

    def _write_prompt(self, turns: list[Turn]) -> str:
        """If the template has no place for a system message, that opens the first user turn."""
        if [turn["role"] for turn in turns[:2]] != ["system", "user"]:
            return self._write_all(turns, turns)
        with suppress(InferenceError):
            return self._write_all(turns, turns)
        system, user, *rest = turns
        joined = user | {"content": f"{system['content']}\n\n{user['content']}"}
        return self._write_all(turns, [joined, *rest])

    def _write_all(self, turns: list[Turn], given: list[Turn]) -> str:
        """Refuses a prompt that lacks a turn or has one out of order.

        The system message may stand anywhere: Mistral's templates put it in the last user turn. No
        other text may, since a document's has to stay in the segment that is erased with it.
        """
        prompt = self._apply(given, prompting=True)
        written = [int(number) for number in PLACEHOLDER.findall(prompt)]
        first = int(turns[0]["role"] == "system")
        if 0 not in written or [n for n in written if n >= first] != [*range(first, len(turns))]:
            roles = ", ".join(turn["role"] for turn in turns)
            raise self._unusable(f"it does not write each of the turns {roles} once")
        return prompt

    def _end_of_turn(self, prompt: str, turns: list[Turn], index: int) -> int:
        own, following = turns[index]["content"], turns[index + 1]["content"]
        start, end = prompt.index(own) + len(own), prompt.index(following)
        if start > end:  # A system message that was moved leaves its own segment empty.
            return 0
        gap = prompt[start:end]
        cut = common_prefix(gap, self._ending(turns[: index + 1]))
        # Tokens never run across the edge of a control token, so a cut there changes none.
        controls = list(self._control.finditer(gap))
        if not any(cut in control.span() for control in controls):
            cut = next((control.start() for control in controls if control.end() > cut), cut)
        return start + cut

    def _ending(self, turns: list[Turn]) -> str:
        """What follows the last turn if the conversation stops there.

        Some templates refuse to stop before a user has spoken. A user's ending then stands in.
        """
        last = turns[-1]
        for conversation in (turns, [last | {"role": "user"}]):
            with suppress(InferenceError):
                return self._apply(conversation, prompting=False).partition(last["content"])[2]
        return ""

    def _apply(self, turns: list[Turn], *, prompting: bool) -> str:
        try:
            return self._template.render(messages=turns, add_generation_prompt=prompting)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise self._unusable(str(error)) from error

    def _unusable(self, reason: str) -> InferenceError:
        return InferenceError(
            Code.UNSUPPORTED_MODEL, f"the chat template of {self._name} cannot be used: {reason}."
        )


def _placeholder(number: int) -> str:
    return f"\ue000{number}\ue001"


def _close_thought(prompt: str) -> str:
    """Ends a thought that the prompt opens, where the answer would otherwise be written."""
    if thought := OPEN_THOUGHT.search(prompt):
        space = thought[1]
        return f"{prompt}{space}</think>{space * 2}"
    return prompt
