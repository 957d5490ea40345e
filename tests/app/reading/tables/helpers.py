from app.reading.formats.dispatch import read_any
from app.reading.tables.find import find_tables


def grids(data):
    """Each table of a file as lines: its headings, then its rows, with a bar between columns."""
    reading = read_any(data.encode() if isinstance(data, str) else data)
    return [grid(table, reading.text) for table in find_tables(reading)]


def grid(table, text):
    lines = ["|".join(column.name(text) for column in table.columns)]
    for row in table.rows:
        cells = {cell.column: cell.of(text) for cell in row.cells}
        line = "|".join(cells.get(column, "") for column in range(len(table.columns)))
        notes = "".join(f" [{text[start:end]}]" for start, end in row.notes)
        lines.append(line + notes + " (guessed)" * row.is_guessed + " (carried)" * row.is_carried)
    return lines
