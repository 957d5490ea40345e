"""Moves a reviewer's draft onto a revision that somebody else has made meanwhile."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from app.console.view_models.field_table import Cell, Entry, cells, row_of, rows
from app.console.view_models.review_form import Draft, Edit
from app.extraction.spec.paths import split_path
from ledger.format.fields import Evidence

Rows = Mapping[str, Sequence[Cell]]


def carry_over(draft: Draft, shown: Sequence[Entry], now: Sequence[Entry]) -> Draft:
    """An edit follows its row. If that row cannot be told for sure, the edit is only described."""
    before, after = rows(shown), rows(now)
    moves = _match_rows(before, after)
    old, new = ({cell.path: cell for cell in cells(each)} for each in (shown, now))
    names = {entry.cell.path for entry in now}
    values, unplaced = {}, list(draft.unplaced)
    for path, edit in draft.values.items():
        row = row_of(path)
        target = moves[row] + path.removeprefix(row) if row in moves else path
        if (row in before and row not in moves) or (target not in new and target not in names):
            if row not in draft.removed:
                unplaced.append(_describe_edit(path, edit, before.get(row)))
        elif not _is_made(edit, old.get(path), new.get(target)):
            values[target] = edit
    unplaced += (
        f"Remove {_name_row(before[row])}." for row in sorted(draft.removed - moves.keys())
    )
    added = {}
    for name, typed in draft.added.items():
        if name in names:
            added[name] = typed
        else:
            unplaced += (f"Add “{_join(x.text for x in row.values())}” to {name}." for row in typed)
    removed = frozenset(moves[row] for row in draft.removed if row in moves)
    return Draft(values, removed, added, draft.reason, tuple(dict.fromkeys(unplaced)))


def _is_made(edit: Edit, before: Cell | None, after: Cell | None) -> bool:
    """Whether the later revision has made the same change."""
    return bool(before and after and before.text != after.text == edit.text)


def _match_rows(before: Rows, after: Rows) -> dict[str, str]:
    """Maps each row's path to the path that it has now, where there is no doubt about it."""
    old, new, moves = _by_content(before), _by_content(after), dict[str, str]()
    for content, paths in old.items():
        # When one of two equal rows has gone, nothing says which.
        if len(paths) == len(new[content]):
            moves |= zip(paths, new[content], strict=True)
    # A row that was edited is known by a place in the text that no other row cites.
    cited_before, cited_after = _sole_citations(before), _sole_citations(after)
    taken = set(moves.values())
    for at, path in cited_before.items():
        if path not in moves and (target := cited_after.get(at)) and target not in taken:
            moves[path] = target
            taken.add(target)
    return moves


def _by_content(found: Rows) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for path, row in found.items():
        content = tuple((cell.spec.name, cell.text, cell.field.evidence[:1]) for cell in row)
        groups[split_path(path).name, content].append(path)
    return defaultdict(list, groups.items())


def _sole_citations(found: Rows) -> dict[tuple[str, str, Evidence], str]:
    cited = [
        ((split_path(path).name, cell.spec.name, at), path)
        for path, row in found.items()
        for cell in row
        for at in cell.field.evidence[:1]
    ]
    uses = Counter(at for at, _ in cited)
    return {at: path for at, path in cited if uses[at] == 1}


def _describe_edit(path: str, edit: Edit, row: Sequence[Cell] | None) -> str:
    value = f"“{edit.text}”" if edit.text else "absent"
    if row is None:
        return f"Make {path} {value}."
    return f"In {_name_row(row)}, make {split_path(path).column or 'it'} {value}."


def _name_row(row: Sequence[Cell]) -> str:
    """By its values, since its number now belongs to another row."""
    return f"the row “{_join(cell.text for cell in row)}” of {split_path(row[0].path).name}"


def _join(texts: Iterable[str]) -> str:
    return ", ".join(filter(None, texts))
