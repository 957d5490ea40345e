"""Tokenises and detokenises. Plain text never becomes a control token."""

import re
from functools import cached_property
from itertools import accumulate

from tokenizers import Tokenizer

from inference.errors import InferenceError
from inference.model.files import ModelFiles
from onrecord.errors import Code

REPLACEMENT = "\ufffd"
SURROGATES = re.compile("[\ud800-\udfff]")
BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")

# Byte-level tokenizers write the bytes that are not printable as the characters from U+0100 on.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
BYTE_LEVEL = {256 + index: byte for index, byte in enumerate(_UNPRINTABLE)}


class Vocabulary:
    def __init__(self, files: ModelFiles, size: int) -> None:
        """`size` is the width of the model's logits, which may exceed the tokenizer's."""
        try:
            self._tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        except Exception as error:  # tokenizers raises nothing narrower.
            raise InferenceError(
                Code.MODEL_UNAVAILABLE,
                f"the tokenizer.json of {files.name} is damaged ({error}). Fetch it again.",
            ) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        added = self._tokenizer.get_added_tokens_decoder()
        # Qwen's <think> and <tool_call> are not marked special, yet steer the model as much.
        self._tokenizer.add_special_tokens([t.content for t in added.values() if not t.special])
        self._tokenizer.encode_special_tokens = True

        self.control_tokens: dict[str, int] = {t.content: id_ for id_, t in added.items()}
        self.token_bytes = self._spellings(files.name, size)
        ends = {
            *files.end_token_ids,
            self.control_tokens.get(files.named_tokens.get("eos_token", "")),
        }
        self.end_token_ids = tuple(
            sorted(id_ for id_ in ends if id_ is not None and 0 <= id_ < size)
        )
        if not self.end_token_ids:
            raise InferenceError(Code.UNSUPPORTED_MODEL, f"{files.name} names no end token.")

    def readable(self, text: str) -> str:
        """Substitutes U+FFFD for each character that the tokenizer would silently drop."""
        text = SURROGATES.sub(REPLACEMENT, text)
        for character in set(text):
            if not all(byte in self._byte_tokens for byte in character.encode()):
                text = text.replace(character, REPLACEMENT)
        return text

    def encode(self, text: str) -> list[int]:
        # Unlike `encode`, the batch form releases the GIL.
        [encoding] = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)
        return list(encoding.ids)

    def encode_with_ends(self, text: str) -> tuple[list[int], list[int]]:
        """Returns the tokens, and the offset in the text at which each one ends."""
        [encoding] = self._tokenizer.encode_batch([text], add_special_tokens=False)
        return list(encoding.ids), list(accumulate((end for _, end in encoding.offsets), max))

    def encode_continuation(self, text: str) -> list[int]:
        """Tokenises text in mid-answer, byte for byte. Stops at a byte that has no token."""
        # The line break takes the space that SentencePiece puts before a text.
        for lead in ("", "\n"):
            tokens: list[int] = self._tokenizer.encode(lead + text, add_special_tokens=False).ids
            if lead:
                tokens = tokens[len(self._tokenizer.encode(lead, add_special_tokens=False)) :]
            if self.decode(tokens) == text.encode():
                return tokens
        # The tokenizer normalises this text, as Qwen's does to decomposed accents.
        tokens = []
        for byte in text.encode():
            if byte not in self._byte_tokens:
                break
            tokens.append(self._byte_tokens[byte])
        return tokens

    def decode(self, tokens: list[int]) -> bytes:
        return b"".join(self.token_bytes[token] for token in tokens)

    @cached_property
    def _byte_tokens(self) -> dict[int, int]:
        return {text[0]: id_ for id_, text in enumerate(self.token_bytes) if len(text) == 1}

    def _spellings(self, name: str, size: int) -> list[bytes]:
        if (count := self._tokenizer.get_vocab_size()) > size:
            raise InferenceError(
                Code.UNSUPPORTED_MODEL,
                f"the tokenizer of {name} has {count} tokens, but the model has only {size}.",
            )
        if "ByteLevel" in repr(self._tokenizer.decoder):
            to_bytes = _byte_level
        elif getattr(self._tokenizer.model, "byte_fallback", False):
            to_bytes = _sentence_piece
        else:
            raise InferenceError(
                Code.UNSUPPORTED_MODEL,
                f"the tokenizer of {name} cannot spell every text. "
                "Use a model with a byte-level tokenizer or one that falls back to bytes.",
            )
        tokens = (self._tokenizer.id_to_token(id_) or "" for id_ in range(size))
        return [t.encode() if t in self.control_tokens else to_bytes(t) for t in tokens]


def _byte_level(token: str) -> bytes:
    return token.translate(BYTE_LEVEL).encode("latin-1", errors="replace")


def _sentence_piece(token: str) -> bytes:
    byte = BYTE_TOKEN.fullmatch(token)
    return bytes.fromhex(byte[1]) if byte else token.replace("▁", " ").encode()
