"""Any number of rows as aligned columns, printed as they come."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from rich.cells import cell_len

from turntape.phrases import text_line

_MEASURED_ROWS = 1_000


def grid(names: Sequence[str], rows: Iterator[Sequence[object]]) -> Iterator[str]:
    """The first rows set the widths. Numbers go to the right, and NULL is blank."""
    first = list(islice(rows, _MEASURED_ROWS))
    columns = list(zip(names, *first, strict=True))
    widths = [max(cell_len(_cell(value)) for value in column) for column in columns]
    numeric = [any(isinstance(value, int | float) for value in column) for column in columns]
    for row in chain([names, ["─" * width for width in widths]], first, rows):
        cells = zip(map(_cell, row), widths, numeric, strict=True)
        yield "  ".join(_padded(*cell) for cell in cells).rstrip()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return "" if value is None else text_line(str(value))


def _padded(text: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if to_the_right else text + padding
