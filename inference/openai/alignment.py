"""Matches a server's tokens to its text, where it has lost the bytes of split characters.

Ollama reports a token that holds part of a character as U+FFFD, even in the `bytes` field. The text
is whole, so the true bytes can be read from there.
"""

from collections.abc import Sequence

from inference.decoding.top_logprobs import LOST, StepLogprobs


def align(reports: Sequence[StepLogprobs], text: bytes) -> list[StepLogprobs] | None:
    """Spells each chosen token as the text does. None if the tokens do not add up to the text."""
    # For each token, the offsets at which it can end, and from where.
    starts_by_end = [{0: 0}]
    for report in reports:
        spelling, starts = report.chosen.spelling, sorted(starts_by_end[-1])
        starts_by_end.append({end: at for at in starts for end in _ends(spelling, text, at)})
    if (end := len(text)) not in starts_by_end[-1]:
        return None
    aligned = []
    for report, start_of in zip(reversed(reports), reversed(starts_by_end), strict=False):
        aligned.append(_respell(report, text[start_of[end] : end]))
        end = start_of[end]
    return aligned[::-1]


def _respell(report: StepLogprobs, spelling: bytes) -> StepLogprobs:
    """Changes the chosen token among the top ones too, where it would else be its own rival."""
    chosen = report.chosen._replace(spelling=spelling)
    return StepLogprobs(chosen, [chosen if one == report.chosen else one for one in report.top])


def _ends(spelling: bytes, text: bytes, start: int) -> set[int]:
    """Where a token can end. Each U+FFFD in it stands for one to three bytes beyond ASCII."""
    first, *rest = spelling.split(LOST)
    ends = {start + len(first)} if text.startswith(first, start) else set()
    for known in rest:
        ends = {
            after + len(known)
            for end in ends
            for after in range(end + 1, min(end + 3, len(text)) + 1)
            if min(text[end:after]) >= 0x80 and text.startswith(known, after)
        }
    return ends
