"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

import click


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns, which pipes and grep can use. Numbers stand to the right."""
    body = list(rows)
    numeric = [any(isinstance(row[column], int | float) for row in body) for column in range(len(header))]
    lines = [list(header), *([_text(cell) for cell in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        click.echo(
            "  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip()
        )


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.6g}"
    text = "NULL" if cell is None else str(cell)
    # A stimulus's name must not move the cursor or recolour the terminal.
    return text if text.isprintable() else repr(text)[1:-1]
