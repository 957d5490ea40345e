"""Runs one call at a time, so that the shapes of its passes follow from its request alone.

torch picks the order of a sum from those shapes and the thread count. So there is no batching, no
shared prefix and no draft, a replay takes the same steps as the answer did, and the thread count
is fixed when the engine opens.
"""

import inspect
import time
from collections.abc import Iterator

import torch
from transformers import PreTrainedModel

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.runtime.call import Call
from inference.runtime.fairness import FairQueue
from onrecord.errors import Code


class TorchRunner:
    def __init__(self, model: PreTrainedModel, threads: int) -> None:
        self.waiting = FairQueue[Call]()
        self.capacity = Capacity(threads=threads, max_batch=1)
        self._model = model
        self._cache_name = _cache_name(model)
        self._batch: list[Call] = []
        self._passes: Iterator[bool] = iter(())

    @property
    def is_idle(self) -> bool:
        return not self._batch and not self.waiting

    def step(self) -> None:
        if not self._batch:
            self._start(1)
        try:
            if self._batch[0].future.cancelled() or not next(self._passes, False):
                self._batch, self._passes = [], iter(())
        except InferenceError as error:
            self.fail_running(error)

    def _start(self, size: int) -> None:
        self._batch = self.waiting.pop_batch(size)
        self._passes = self._run(self._batch)

    def _run(self, batch: list[Call]) -> Iterator[bool]:
        """Yields after each pass that is not the call's last."""
        [call] = batch
        started, consumer = time.monotonic(), call.make_consumer()
        tokens, cache = call.prompt, None
        while True:
            # The count is the process's, and anything else that uses torch may have changed it.
            torch.set_num_threads(self.capacity.threads)
            with torch.inference_mode():
                ids = torch.tensor([tokens], device=self._model.device)
                output = self._model(
                    ids, use_cache=True, logits_to_keep=1, **{self._cache_name: cache}
                )
                logits = output.logits[0, -1].float().cpu().numpy()
            tokens, cache = [consumer.consume(logits)], output[self._cache_name]
            if consumer.finished:
                break
            yield True
        conditions = call.conditions(started, {1}, 0, self.capacity.threads)
        call.resolve(consumer.result(conditions))

    def fail_running(self, error: InferenceError) -> None:
        for call in self._batch:
            call.resolve(error)
        self._batch, self._passes = [], iter(())

    def resize(self, capacity: Capacity) -> None:
        """Does nothing: another batch size or thread count would give other bits."""

    def forget(self) -> None:
        """Does nothing: a call's keys and values end with it."""

    def close(self) -> None:
        del self._model


def _cache_name(model: PreTrainedModel) -> str:
    # transformers renamed this within version 5, and ignores a name that it does not know.
    takes = inspect.signature(model.forward).parameters
    name = "cache" if "cache" in takes else "past_key_values"
    if name not in takes:
        raise InferenceError(
            Code.UNSUPPORTED_MODEL, f"{type(model).__name__} keeps no key-value cache. Use another."
        )
    return name
