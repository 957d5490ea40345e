"""Shows what training found."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from app.cli.render.output import count, table, text
from app.extraction.calibrate.thresholds import describe
from app.records.training.train import Training
from app.state.learning.heads import MIN_COMPARED, HeadFigures


def show_training(done: Training) -> Group:
    return Group(*_lines(done), *_thresholds(done))


def _lines(done: Training) -> Iterator[RenderableType]:
    version = f"{done.extractor}@{done.extractor_version}"
    if not done.documents:
        yield text(f"{version} has no reviewed documents yet. Approve or correct some, then train.")
    elif done.head is None:
        yield text(f"No reviewed field of {version} can have a head: rows and free text cannot.")
    else:
        learned = count(len(done.head.documents), "reviewed document")
        how = "learned" if done.changed else "is unchanged, and learned"
        yield text(f"{done.head.head_id} of {version} {how} from {learned}.\n")
        rows = (
            (
                each.field,
                f"{each.right} of {each.documents}",
                f"{each.head_right} to {each.generation_right}, of {each.compared}",
                _verdict(each),
            )
            for each in done.head.figures
        )
        yield table(rows, "field", "head right", "against generation", "answered by")
        yield text("Each document was answered by a head that had not seen it.", "dim")


def _thresholds(done: Training) -> Iterator[RenderableType]:
    for bound in done.thresholds.bounds if done.thresholds else ():
        yield text(f"\nFor {', '.join(bound.fields)}: {describe(bound)}.")


def _verdict(figures: HeadFigures) -> str:
    if figures.used:
        return "the head"
    return "generation" + (": too few to compare" if figures.compared < MIN_COMPARED else "")
