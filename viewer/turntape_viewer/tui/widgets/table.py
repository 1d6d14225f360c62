"""Rows in columns that can be sorted. A narrow pane leaves out the least useful."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text
from textual import events

from turntape_viewer.tui.keys import Keys, key
from turntape_viewer.tui.widgets.row_list import RowList

_ROOMY = 100  # from this width, two cells part the columns


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    cells: int  # the least
    draw: Callable[[Any], Text | str]
    order: Callable[[Any], Any] | None = None  # what to sort a row by; None sorts last
    right: bool = False
    stretch: float = 0  # its share of the cells to spare
    needs: int = 0  # the narrowest pane that has room for it
    spared: int = 0  # cells at its start that only a roomy pane shows


def _left_out(column: Column, width: int) -> int:
    return column.spared if width < _ROOMY else 0


class Table[Row](RowList[Row]):
    """It starts sorted by `FIRST_ORDER`, largest first. Subclasses list their rows `in_order`."""

    HELP_TITLE = "Sorting"
    BINDINGS: ClassVar[Keys] = [
        key("o", "sort", "Sort by the next column, or click its heading", footer="Sort"),
        key("O", "reverse", "Reverse the order"),
    ]
    HEADINGS = 1
    COLUMNS: ClassVar[Sequence[Column]]
    FIRST_ORDER: ClassVar[int] = 0

    def __init__(self, title: str = "") -> None:
        super().__init__(title)
        self._sorted_by, self._descending = self.COLUMNS[self.FIRST_ORDER], True

    def rearrange(self) -> None:
        self.show(self.in_order(self.rows))

    def in_order(self, rows: Sequence[Row]) -> list[Row]:
        order = self._sorted_by.order
        assert order
        known = [row for row in rows if order(row) is not None]
        known.sort(key=order, reverse=self._descending)
        return known + [row for row in rows if order(row) is None]

    def draw(self, row: Row, width: int) -> Text:
        def cell(column: Column) -> Text:
            text, left_out = Text().append(column.draw(row)), _left_out(column, width)
            return text[left_out:] if left_out else text

        return self._line(width, cell)

    def draw_heading(self, number: int, width: int) -> Text:
        return self._line(width, self._heading)

    def _heading(self, column: Column) -> Text:
        if column is not self._sorted_by:
            return Text(column.heading, "dim")
        return Text(column.heading[: column.cells - 1] + "▲▼"[self._descending], "bold")

    def _line(self, width: int, content: Callable[[Column], Text]) -> Text:
        line = Text()
        for column, cells, gap in self._layout(width):
            text = content(column)
            text.truncate(cells, overflow="ellipsis")
            text.align("right" if column.right else "left", cells)
            line.append(text).append(" " * gap)
        return line

    def _layout(self, width: int) -> Iterator[tuple[Column, int, int]]:
        gap = 1 + (width >= _ROOMY)
        least = {it: it.cells - _left_out(it, width) for it in self.COLUMNS if it.needs <= width}
        spare = max(width + gap - sum(cells + gap for cells in least.values()), 0)
        return ((it, cells + int(spare * it.stretch), gap) for it, cells in least.items())

    def _sort_by(self, column: Column) -> None:
        self._descending = column is not self._sorted_by or not self._descending
        self._sorted_by = column
        self.rearrange()

    def action_sort(self) -> None:
        columns = [column for column, _, _ in self._layout(self.text_width) if column.order]
        at = columns.index(self._sorted_by) if self._sorted_by in columns else -1
        self._sort_by(columns[(at + 1) % len(columns)])

    def action_reverse(self) -> None:
        self._sort_by(self._sorted_by)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if (offset := event.get_content_offset(self)) and offset.y == 0:
            x = offset.x - 1
            for column, cells, gap in self._layout(self.text_width):
                if 0 <= x < cells and column.order:
                    self._sort_by(column)
                x -= cells + gap
