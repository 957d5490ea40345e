"""Times stock transformers: one call at a time, with no grammar and no shared prefix."""

import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ops.benchmark.exact import Call


def transformers_seconds(
    folder: Path, calls: Sequence[Call], threads: int, device: str = "cpu"
) -> float:
    torch, transformers = import_module("torch"), import_module("transformers")
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    dtype = torch.float32 if device == "cpu" else "auto"
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)
    start = time.perf_counter()
    for request, answer in calls:
        tokens = torch.tensor([request.token_ids], device=device)
        mask, limit = torch.ones_like(tokens), len(answer.steps)
        model.generate(tokens, attention_mask=mask, do_sample=False, max_new_tokens=limit).cpu()
    return time.perf_counter() - start
