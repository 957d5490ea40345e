"""The engine that wraps vLLM's AsyncLLM. vLLM is given token ids, never text."""

import time
from collections.abc import Sequence
from itertools import count
from typing import Any

from inference.decoding import top_logprobs
from inference.decoding.top_logprobs import MASKED, StepLogprobs, TokenLogprob
from inference.engine import (
    Answer,
    Capacity,
    Comparison,
    Conditions,
    EngineInfo,
    Message,
    Request,
    Segment,
)
from inference.errors import InferenceError
from inference.model.chat import ChatTemplate
from inference.model.control_tokens import without_forced_tokens
from inference.model.vocabulary import Vocabulary
from inference.runtime.checks import check_fit, check_parameters, check_tokens
from inference.runtime.event_loop import BackgroundLoop, milliseconds_since
from onrecord.errors import Code


class VllmEngine:
    def __init__(
        self,
        info: EngineInfo,
        vocabulary: Vocabulary,
        chat: ChatTemplate,
        llm: Any,
        background: BackgroundLoop,
    ) -> None:
        self.info = info
        self._vocabulary, self._chat = vocabulary, chat
        self._llm, self._background = llm, background
        self._ids = count()

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        return self._chat.render(messages)

    def count_tokens(self, text: str) -> int:
        return len(self._vocabulary.encode(self._vocabulary.readable(text)))

    async def generate(self, request: Request) -> Answer:
        prompt = request.token_ids
        check_parameters(request.parameters)
        check_fit(len(prompt), request.parameters.max_tokens, self.info.context_length)
        check_tokens(prompt, "the prompt", len(self._vocabulary.token_bytes), self.info.model.name)
        return await self._background.call(lambda queued_ms: self._answer(request, queued_ms))

    async def replay(self, request: Request, answer: Answer) -> Comparison:
        if answer.digest_scheme != top_logprobs.DIGEST_SCHEME or answer.remote:
            raise InferenceError(
                Code.BAD_REQUEST, "vLLM did not give this answer. Replay it on the engine that did."
            )
        return top_logprobs.compare(answer, await self.generate(request))

    def forget(self) -> None:
        """No prefix is cached."""

    @property
    def capacity(self) -> Capacity:
        return self._background.capacity

    def resize(self, capacity: Capacity) -> None:
        self._background.resize(capacity)

    @property
    def is_alive(self) -> bool:
        return self._background.is_alive and not self._llm.errored

    def close(self) -> None:
        async def stop() -> None:
            self._llm.shutdown()

        self._background.close(stop)

    async def _answer(self, request: Request, queued_ms: int) -> Answer:
        grammar = None if request.grammar is None else top_logprobs.compile_grammar(request.grammar)
        start = time.monotonic()
        output = await self._run(request)
        running_ms = milliseconds_since(start)
        completion = output.outputs[0]
        if completion.finish_reason not in ("stop", "length"):
            raise InferenceError(
                Code.ENGINE_FAILED, f"vLLM ended the answer with {completion.finish_reason!r}."
            )
        reports = [
            StepLogprobs(self._token(token, top), [self._token(each, top) for each in top])
            for token, top in zip(completion.token_ids, completion.logprobs, strict=True)
        ]
        written = b"".join(report.chosen.spelling for report in reports)
        whole = completion.finish_reason == "stop"
        followed = grammar is None or top_logprobs.follows(grammar, written, whole=whole)
        return Answer(
            text=written.decode(errors="replace"),
            finish_reason=completion.finish_reason,
            steps=tuple(top_logprobs.build_steps(reports, grammar if followed else None)),
            logits_digest=top_logprobs.answer_digest(reports),
            digest_scheme=top_logprobs.DIGEST_SCHEME,
            conditions=Conditions(
                batch_sizes=(),
                cached_tokens=output.num_cached_tokens,
                threads=None,
                queued_ms=queued_ms,
                running_ms=running_ms,
            ),
            followed_grammar=followed,
        )

    async def _run(self, request: Request) -> Any:
        prompt = {"type": "token", "prompt_token_ids": request.token_ids}
        try:
            # Cancelling this loop makes vLLM abort the request.
            outputs = self._llm.generate(prompt, self._sampling(request), str(next(self._ids)))
            return [output async for output in outputs][-1]
        except Exception as error:  # Its message may quote the grammar, and with it the document.
            advice = " Restart onrecord." if self._llm.errored else ""
            raise InferenceError(
                Code.ENGINE_FAILED, f"vLLM failed with {type(error).__name__}.{advice}"
            ) from error

    def _sampling(self, request: Request) -> Any:
        """Sets every sampling field explicitly, since vLLM's defaults are not greedy."""
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        parameters, grammar = request.parameters, without_forced_tokens(request.grammar or "")
        return SamplingParams(
            n=1,
            temperature=parameters.temperature,
            seed=parameters.seed,
            top_p=1.0,
            top_k=0,
            min_p=0.0,
            presence_penalty=0.0,
            frequency_penalty=0.0,
            repetition_penalty=1.0,
            min_tokens=0,
            max_tokens=parameters.max_tokens,
            ignore_eos=False,
            stop_token_ids=list(self._vocabulary.end_token_ids),
            structured_outputs=StructuredOutputsParams(grammar=grammar) if grammar else None,
            logprobs=top_logprobs.TOP_TOKENS,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )

    def _token(self, token: int, top: dict[int, Any]) -> TokenLogprob:
        is_end = token in self._vocabulary.end_token_ids
        spelling = b"" if is_end else self._vocabulary.token_bytes[token]
        return TokenLogprob(token, spelling, max(top[token].logprob, MASKED))
