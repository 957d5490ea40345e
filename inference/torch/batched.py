"""Batches the way `generate` in transformers does: padded on the left, and run to the end together.

This is the control for the probe and the lab. The shapes of a call's passes follow from its
batch, so its bits do too.
"""

import time
from collections.abc import Iterator

import torch

from inference.decoding.decoder import Logits, LogitsConsumer
from inference.engine import Capacity
from inference.errors import InferenceError
from inference.runtime.call import Call
from inference.torch.runner import TorchRunner

GATHER_SECONDS = 0.02
"""How long a batch waits for more requests, as a server's would."""
PADDING = 0


class BatchedRunner(TorchRunner):
    _has_waited = False

    def step(self) -> None:
        if self._batch:
            if not next(self._passes, False):
                self._batch = []
        elif not self._has_waited:
            time.sleep(GATHER_SECONDS)
            self._has_waited = True
        else:
            self._start(min(len(self.waiting), self.capacity.max_batch))
            self._has_waited = False

    def _run(self, batch: list[Call]) -> Iterator[bool]:
        """Yields after each pass. A call that has ended keeps its row, and is fed padding."""
        started, consumers = time.monotonic(), [_make_consumer(call) for call in batch]
        width = max(len(call.prompt) for call in batch)
        tokens = [[PADDING] * (width - len(call.prompt)) + call.prompt for call in batch]
        mask = [[0] * (width - len(call.prompt)) + [1] * len(call.prompt) for call in batch]
        attention_mask, cache = torch.tensor(mask, device=self._model.device), None
        while not all(call.future.done() for call in batch):
            torch.set_num_threads(self.capacity.threads)
            with torch.inference_mode():
                positions = (attention_mask.cumsum(1) - 1).clamp(min=0)
                output = self._model(
                    torch.tensor(tokens, device=attention_mask.device),
                    attention_mask=attention_mask,
                    position_ids=positions[:, -len(tokens[0]) :],
                    use_cache=True,
                    logits_to_keep=1,
                    **{self._cache_name: cache},
                )
                rows = output.logits[:, -1].float().cpu().numpy()
            tokens = [
                [self._consume(call, consumer, row, started)]
                for call, consumer, row in zip(batch, consumers, rows, strict=True)
            ]
            # Only a running call moves on, so no row passes the end of the model's context.
            running = attention_mask.new_tensor([[not call.future.done()] for call in batch])
            attention_mask = torch.cat([attention_mask, running], 1)
            cache = output[self._cache_name]
            yield True

    def _consume(
        self, call: Call, consumer: LogitsConsumer | None, row: Logits, started: float
    ) -> int:
        if consumer is None or call.future.done():
            return PADDING
        try:
            token = consumer.consume(row)
        except InferenceError as error:
            call.resolve(error)
            return PADDING
        if consumer.finished:
            conditions = call.conditions(started, {len(self._batch)}, 0, self.capacity.threads)
            call.resolve(consumer.result(conditions))
        return token

    def resize(self, capacity: Capacity) -> None:
        """The thread count stays, so that this differs from the torch engine in batching alone."""
        self.capacity = Capacity(threads=self.capacity.threads, max_batch=capacity.max_batch)


def _make_consumer(call: Call) -> LogitsConsumer | None:
    try:
        return call.make_consumer()
    except InferenceError as error:
        call.resolve(error)
        return None
