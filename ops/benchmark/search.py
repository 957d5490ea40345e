"""Searches for llama.cpp's fastest setting, changing one option at a time."""

import math
from collections.abc import Callable, Generator
from http.client import HTTPException

from ops.benchmark.gguf_file import FORMATS
from ops.benchmark.peer import PeerRun, PeerSetting

FIRST_SLOTS, OTHER_SLOTS = 4, (1, 8)


def best_setting(
    trial: Callable[[PeerSetting], PeerRun], count: int
) -> Generator[tuple[str, str], None, PeerSetting]:
    """Yields a row for each trial, and returns the setting estimated fastest for `count` calls."""
    estimates: dict[PeerSetting, float] = {}

    def compare(*settings: PeerSetting) -> Generator[tuple[str, str], None, PeerSetting]:
        for setting in settings:
            if setting in estimates:
                continue
            try:
                run = trial(setting)
            except (OSError, HTTPException, RuntimeError) as error:
                estimates[setting], result = math.inf, f"failed: {' '.join(str(error).split())}"
            else:
                each = run.answer_seconds / len(run.texts)
                estimates[setting] = run.prefix_seconds + each * count
                result = (
                    f"{run.prefix_seconds:.1f} s for the prefix, then {each:.2f} s a call "
                    f"({run.mean_tokens_in:.0f} tokens in, {run.mean_tokens_out:.0f} out)"
                )
            yield f"trial of llama.cpp ({setting})", result
        return min(estimates, key=estimates.__getitem__)

    best = yield from compare(*(PeerSetting(name, FIRST_SLOTS) for name in FORMATS))
    best = yield from compare(*(best._replace(slots=slots) for slots in OTHER_SLOTS))
    best = yield from compare(best._replace(kv_unified=best.slots > 1))
    # Drafts gain most where no other sequence fills the batch.
    alone = PeerSetting(best.weight_format, 1, ngram=True)
    return (yield from compare(best._replace(ngram=True), alone))
