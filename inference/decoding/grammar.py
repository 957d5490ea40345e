"""Computes the tokens that a grammar allows next, with llguidance."""

from functools import cached_property

from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from inference.errors import InferenceError
from inference.model.vocabulary import Vocabulary
from onrecord.errors import Code


def compile_lark(grammar: str, tokenizer: LLTokenizer) -> LLMatcher:
    # A verbose error would quote the grammar, and with it the document.
    limits = LLParserLimits(verbose_errors=False)
    try:
        lark = LLMatcher.grammar_from_lark(grammar)
        matcher = LLMatcher(tokenizer, lark, log_level=0, limits=limits)
    except UnicodeEncodeError as error:
        raise InferenceError(Code.BAD_GRAMMAR, "the grammar holds half a character.") from error
    _raise_on_error(matcher)
    return matcher


def _raise_on_error(matcher: LLMatcher) -> None:
    if matcher.is_error():
        reason = matcher.get_error().strip().partition("\n")[0]
        if reason == "NoExtensionBias":
            reason = "it demands a character that the model's tokenizer cannot spell"
        raise InferenceError(Code.BAD_GRAMMAR, f"the grammar cannot be followed: {reason}")


class Matcher:
    """A parser state. llguidance never raises, so each call here checks for its errors."""

    def __init__(self, matcher: LLMatcher, end_token_id: int) -> None:
        self._matcher, self._end_token_id = matcher, end_token_id
        _raise_on_error(self._matcher)

    def mask(self) -> bytes:
        """A bitmask of the allowed tokens, least significant bit first."""
        mask = self._matcher.compute_bitmask()
        _raise_on_error(self._matcher)
        return mask

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)
        _raise_on_error(self._matcher)

    def allows(self, token: int) -> bool:
        if self._matcher.is_stopped():
            return token == self._end_token_id
        return self._matcher.validate_tokens([token]) == 1

    def forced(self) -> list[int]:
        """The tokens that must come next."""
        if self._matcher.is_stopped():
            return [self._end_token_id]
        return self._matcher.compute_ff_tokens()

    def fork(self) -> "Matcher":
        """A deep copy, so that speculative decoding cannot use up this matcher's limits."""
        return Matcher(self._matcher.deep_copy(), self._end_token_id)


class Grammars:
    """Compiles grammars for one vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def compile(self, grammar: str) -> Matcher:
        return Matcher(compile_lark(grammar, self._tokenizer), self._vocabulary.end_token_ids[0])

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        # Slices speed up free strings, but take longer to build than a quoted answer's masks.
        ends = list(self._vocabulary.end_token_ids)
        return LLTokenizer(_LiteralTokenizer(self._vocabulary), eos_token=ends, slices=[])


class _LiteralTokenizer(TokenizerWrapper):
    """Makes llguidance tokenise forced text byte for byte, and never as a control token."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.tokens = vocabulary.token_bytes
        self.special_token_ids = sorted(vocabulary.control_tokens.values())
        self.eos_token_id, self.bos_token_id = vocabulary.end_token_ids[0], None
        self.is_tokenizer_wrapper = True

    def __call__(self, text: str) -> list[int]:
        return self._vocabulary.encode_continuation(text)
