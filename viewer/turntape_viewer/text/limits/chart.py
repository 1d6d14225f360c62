"""Load against the limit, with the refusals marked beneath."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from turntape.analysis.limits.report import Chart, Limit
from turntape_viewer.text.limits import words
from turntape_viewer.text.limits.lines import Line

_HEIGHT = 5
_AXIS_WIDTH = 10
_WIDEST = 80
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def chart_lines(chart: Chart, limit: Limit | None, width: int) -> Iterator[Line]:
    columns = max(10, min(_WIDEST, width - _AXIS_WIDTH - len("┤ limit")))
    load = [max(step) for step in _columns(chart.in_use, columns)]
    top = max(*load, limit.low if limit else 0, 1)
    # The limit is the top edge of a row, so that a bar that reaches it fills the row.
    limit_row = max(1, int(_HEIGHT * limit.low / top + 0.1)) if limit else None
    row_size = (
        limit.low / limit_row
        if limit and limit_row and limit.low * _HEIGHT >= top
        else top / _HEIGHT
    )
    for row in range(_HEIGHT, 0, -1):
        is_limit = row == limit_row
        value = limit.low if limit and is_limit else row * row_size if row == _HEIGHT else None
        text = Text(f"{'' if value is None else _figure(value):>{_AXIS_WIDTH - 1}} ┤", "dim")
        text = Text.assemble(text)
        for height in load:
            glyph = _EIGHTHS[round(8 * min(1, max(0, height / row_size - row + 1)))]
            if is_limit and glyph == " ":
                text.append("╌", "red")
            else:
                text.append(glyph, "yellow" if limit and height >= 0.95 * limit.low else "cyan")
        text.append(" limit" if is_limit else "", "red")
        text.rstrip()
        yield Line(text)
    if any(chart.refused):
        marks = "".join("×" if any(step) else " " for step in _columns(chart.refused, columns))
        yield Line(
            Text.assemble(("refused".rjust(_AXIS_WIDTH - 1), "dim"), "  ", (marks.rstrip(), "red"))
        )
    start, end = words.moment(chart.started), words.moment(chart.ended)
    end = end.removeprefix(start[: len("2026-01-01 ")])
    gap = max(1, columns - len(start) - len(end) + len(" UTC"))
    axis = f"{' ' * (_AXIS_WIDTH + 1)}{start.removesuffix(' UTC')}{' ' * gap}{end}"
    yield Line(Text(axis[:width], "dim"))


def _columns[T](steps: Sequence[T], count: int) -> list[Sequence[T]]:
    return [steps[len(steps) * i // count : len(steps) * (i + 1) // count] for i in range(count)]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value < 1e7 else f"{value / 1e6:,.0f}M"
