"""A model's logits for a window of text, with its body in a chosen precision."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from inference.decoding.decoder import Logits
from inference.host.devices import find_device
from inference.model.files import ModelFiles
from inference.torch.loader import load_model, require_causal


def in_precision(
    files: ModelFiles, precision: str, device_name: str, threads: int
) -> Callable[[Sequence[int]], Logits]:
    """The head stays in float32: logits of 16 bits are too coarse to have small gaps at all."""
    require_causal(files)
    device = find_device(device_name)
    model: Any = load_model(files, device, "float32")
    if precision != "float32":
        head = model.get_output_embeddings()
        head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        del model
        model = load_model(files, device, precision)
        model.set_output_embeddings(head)

    def logits(window: Sequence[int]) -> Logits:
        torch.set_num_threads(threads)
        with torch.inference_mode():
            output = model(torch.tensor([window], device=device), use_cache=False)
            rows: Logits = output.logits[0].float().cpu().numpy()
        return rows

    return logits
