"""Offline OCR with RapidOCR, an optional dependency."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from app.reading import watchdog
from app.reading.layout.boxes import union
from app.reading.layout.page import DocumentPage
from app.reading.layout.runs import Run, split_words
from app.reading.layout.skew import refine_skew
from app.reading.pages import page_ranges
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Pixels = NDArray[np.uint8]
    """An RGB image: height, width, 3."""

PAGE_PIXELS = 3_000_000
"""The size that a page is scaled down to: A4 at 175 dpi."""
BLANK_CHECK_PIXELS = 500_000
"""Enough to tell whether a page is blank."""
INSTALL_HINT = "Install OCR with `pip install '.[ocr]'` in onrecord's folder and environment."

# Naming the files that come in RapidOCR's wheel keeps it from downloading others.
_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
_MAX_SIDE = 8000
_MAX_THREADS = 4
_MIN_LINE_SCORE = 0.6
"""A line that scores less is left out."""
_MIN_UPRIGHT_SCORE = 0.9
"""A page that scores less on average may be rotated, so other orientations are tried."""

_Corners = list[tuple[float, float]]


@dataclass(frozen=True)
class OcrResult:
    runs: list[Run]
    angle: int
    """The direction of the text on the displayed page, in degrees clockwise."""
    is_incomplete: bool
    """Whether much of what looks like text could not be read."""


@dataclass(frozen=True)
class _Line:
    text: str
    score: float
    corners: _Corners
    """Clockwise from the top left."""

    @property
    def width(self) -> float:
        return math.dist(self.corners[0], self.corners[1])

    @property
    def centre(self) -> tuple[float, float]:
        return sum(x for x, _ in self.corners) / 4, sum(y for _, y in self.corners) / 4

    @property
    def height(self) -> float:
        return math.dist(self.corners[0], self.corners[3])


def is_installed() -> bool:
    return all(find_spec(name) for name in ("rapidocr", "onnxruntime"))


def version() -> str:
    from importlib import metadata

    return f"rapidocr/{metadata.version('rapidocr')}"


def scale_to_fit(width: float, height: float, num_pixels: int) -> float:
    return min(math.sqrt(num_pixels / (width * height)), _MAX_SIDE / max(width, height))


def is_blank(pixels: Pixels) -> bool:
    """Whether a page has less ink than one short word takes."""
    grey = pixels.mean(axis=2)
    return bool((abs(grey - grey.mean()) > 48).sum() < 20)


def recognise(pixels: Pixels, width: float) -> OcrResult:
    """Runs OCR on an image. Coordinates are scaled so that the image is `width` wide."""
    import numpy as np

    attempts = {0: _read_lines(pixels)}
    if attempts[0] and _quality(attempts[0]) < _MIN_UPRIGHT_SCORE:
        for turns in (1, 3) if _is_sideways(attempts[0]) else (2,):
            attempts[turns] = _read_lines(np.rot90(pixels, turns))
            if _quality(attempts[turns]) >= _MIN_UPRIGHT_SCORE:
                break
    turns = max(attempts, key=lambda turns: _quality(attempts[turns]))
    lines = attempts[turns]
    legible = [line for line in lines if line.score >= _MIN_LINE_SCORE]
    slopes = [_slope(line) for line in legible if line.width > 4 * line.height]
    skew = median(slopes) if slopes else 0.0
    if legible:
        centres = [line.centre for line in legible]
        skew = refine_skew(skew, centres, median(line.height for line in legible))
    size = (pixels.shape[1], pixels.shape[0])
    runs = [_to_run(line, skew, turns, size, width / size[0]) for line in legible]
    is_incomplete = sum(line.width for line in legible) < 0.8 * sum(line.width for line in lines)
    return OcrResult(runs, 90 * turns, is_incomplete)


def notes(pages: Sequence[DocumentPage], recognised: Sequence[int]) -> list[str]:
    found = []
    if recognised:
        found.append(f"OCR was used on {page_ranges(recognised)}, and may have misread characters.")
    if unread := [number for number, page in enumerate(pages, 1) if page.is_unread]:
        if is_installed():
            cause = "it is damaged or not legible. A sharper copy may help."
        else:
            cause = f"it is a scan, or in a font that does not name its characters. {INSTALL_HINT}"
        found.append(f"Text on {page_ranges(unread)} is unread: {cause}")
    return found


def require_text(reading: Reading) -> Reading:
    """Refuses a document of which no page could be read."""
    if reading.unread_pages and not reading.text.strip():
        code = Code.UNREADABLE if is_installed() else Code.NO_TEXT_LAYER
        raise RefusalError(code, " ".join(("no page could be read.", *reading.notes)))
    return reading


@cache
def _engine() -> Any:
    # ONNX Runtime sends telemetry unless this is set before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import rapidocr

    folder = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={
            **{f"{step}.model_path": str(folder / name) for step, name in _MODELS.items()},
            "Global.log_level": "critical",
            "Global.text_score": 0.0,
            # The classifier rotates single lines, which leaves a page's lines in reverse order.
            "Global.use_cls": False,
            "Global.max_side_len": _MAX_SIDE,
            "EngineConfig.onnxruntime.intra_op_num_threads": min(_MAX_THREADS, os.cpu_count() or 1),
        }
    )


def _read_lines(pixels: Pixels) -> list[_Line]:
    import numpy as np

    watchdog.renew()
    # RapidOCR enlarges the short side to a fixed length, which would make a thin strip huge.
    min_side = max(pixels.shape[:2]) // 10
    padding = [(0, max(0, min_side - side)) for side in pixels.shape[:2]]
    result = _engine()(np.pad(pixels[:, :, ::-1], [*padding, (0, 0)], constant_values=255))
    if getattr(result, "txts", None) is None:
        return []
    return [
        _Line(text.strip(), float(score), [(float(x), float(y)) for x, y in corners])
        for text, score, corners in zip(result.txts, result.scores, result.boxes, strict=True)
        if text.strip()
    ]


def _is_sideways(lines: list[_Line]) -> bool:
    return sum(line.height for line in lines) > sum(line.width for line in lines)


def _quality(lines: list[_Line]) -> float:
    if not lines or _is_sideways(lines):
        return 0.0
    return sum(line.score * line.width for line in lines) / sum(line.width for line in lines)


def _slope(line: _Line) -> float:
    (x0, y0), (x1, y1) = line.corners[:2]
    return math.atan2(y1 - y0, x1 - x0)


def _to_run(line: _Line, skew: float, turns: int, size: tuple[int, int], scale: float) -> Run:
    shown = [_unrotate(x, y, turns, size) for x, y in line.corners]
    box = union((x / size[0], y / size[1]) * 2 for x, y in shown)
    # Deskew before grouping rows, or a crooked scan pairs the wrong lines.
    angle = skew + turns * math.pi / 2
    x, y = (sum(axis) / 4 for axis in zip(*shown, strict=True))
    x, y = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    # The detector leaves a margin around a line, which would hide the gaps between cells.
    half_width, half_height = max(line.width - 0.3 * line.height, 1) / 2, 0.4 * line.height
    left, top, right, bottom = (
        v * scale for v in (x - half_width, y - half_height, x + half_width, y + half_height)
    )
    return Run(split_words(line.text, box, turns), left, top, right, bottom)


def _unrotate(x: float, y: float, turns: int, size: tuple[int, int]) -> tuple[float, float]:
    width, height = size
    return ((x, y), (width - y, x), (width - x, height - y), (y, height - x))[turns]
