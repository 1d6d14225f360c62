"""Load against the limit, with the refusals marked beneath."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from turntape.analysis.limits.report import Chart, Limit
from turntape_viewer.text.limits import words
from turntape_viewer.text.limits.lines import Line

_HEIGHT = 5
_AXIS_WIDTH = 10
_WIDEST = 80
_NEARLY_FULL = 0.95
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def chart_lines(chart: Chart, limit: Limit | None, width: int) -> Iterator[Line]:
    columns = max(10, min(_WIDEST, width - _AXIS_WIDTH - len("┤ limit")))
    load = [max(step) for step in _columns(chart.in_use, columns)]
    ceiling = limit.low if limit else math.inf
    limit_row, row_size = _scale(max(*load, 1), ceiling)
    for row in range(_HEIGHT, 0, -1):
        is_limit = row == limit_row
        label = _figure(ceiling if is_limit else row * row_size)
        text = _axis(f"{label if is_limit or row == _HEIGHT else ''} ┤")
        for height in load:
            glyph = _EIGHTHS[round(8 * min(1, max(0, height / row_size - row + 1)))]
            if is_limit and glyph == " ":
                text.append("╌", "red")
            else:
                text.append(glyph, "yellow" if height >= _NEARLY_FULL * ceiling else "cyan")
        text.append(" limit" if is_limit else "", "red")
        text.rstrip()
        yield Line(text)
    if any(chart.refused):
        marks = "".join("×" if any(step) else " " for step in _columns(chart.refused, columns))
        yield Line(_axis("refused  ").append(marks.rstrip(), "red"))
    yield Line(_axis("").append(_period(chart, columns), "dim"))


def _scale(peak: float, ceiling: float) -> tuple[int | None, float]:
    """The limit's row, and the load that fills a row. A bar at the limit just fills its row."""
    if ceiling == math.inf:
        return None, peak / _HEIGHT
    rows_below = int(_HEIGHT * min(1, ceiling / (_NEARLY_FULL * peak)))
    return (rows_below, ceiling / rows_below) if rows_below else (1, peak / _HEIGHT)


def _axis(label: str) -> Text:
    return Text.assemble((label.rjust(_AXIS_WIDTH + 1), "dim"))


def _period(chart: Chart, columns: int) -> str:
    start, end = words.moment(chart.started), words.moment(chart.ended)
    end = end.removeprefix(start[: len("2026-01-01 ")])
    start = start.removesuffix(" UTC")
    return start + end.rjust(columns - len(start)) if len(start + end) < columns else start


def _columns[T](steps: Sequence[T], count: int) -> list[Sequence[T]]:
    return [steps[len(steps) * i // count : len(steps) * (i + 1) // count] for i in range(count)]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value < 1e7 else f"{value / 1e6:,.0f}M"
