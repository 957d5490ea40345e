"""Times stock transformers: float32, one call at a time, no grammar and no shared prefix."""

import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ops.benchmark.exact import Call


def transformers_seconds(folder: Path, calls: Sequence[Call], threads: int) -> float:
    torch, transformers = import_module("torch"), import_module("transformers")
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    start = time.perf_counter()
    for request, answer in calls:
        tokens = torch.tensor([request.token_ids])
        mask, limit = torch.ones_like(tokens), len(answer.steps)
        model.generate(tokens, attention_mask=mask, do_sample=False, max_new_tokens=limit)
    return time.perf_counter() - start
