"""The columns of the conversation list."""

import re
from collections.abc import Callable
from operator import attrgetter

from rich.text import Text

from turntape.display import one_line
from turntape.prices import dollars
from turntape_viewer.tui.library import Entry
from turntape_viewer.tui.widgets.table import Column

_MODEL_PREFIX = re.compile(r"^(?:.*/)?(?:[a-z-]+\.(?=[a-z]))*")
_SPARK_CELLS = 7
_SPARKS = "▁▂▃▄▅▆▇"


def _started(entry: Entry) -> Text:
    started = entry.summary.started
    return Text(f"{started:%Y-%m-%d %H:%M}" if started else "", "dim")


def _title(entry: Entry) -> Text:
    title = one_line(entry.summary.title)
    return Text(title or "(no question)", "" if title else "italic")


def _tokens(entry: Entry) -> int | None:
    counts = entry.summary.usage.input_tokens, entry.summary.usage.output_tokens
    return None if counts == (None, None) else sum(filter(None, counts))


def draw_errors(entry: Entry) -> Text:
    return Text(f"✗ {entry.summary.errors:,}" if entry.summary.errors else "", "red")


def _sparkline(entry: Entry) -> Text:
    """The prompt's size over the conversation, against its own largest."""
    sizes = entry.summary.prompt_sizes
    cells = min(len(sizes), _SPARK_CELLS)
    peaks = [
        max(sizes[cell * len(sizes) // cells : (cell + 1) * len(sizes) // cells])
        for cell in range(cells)
    ]
    top = max(peaks, default=0) or 1
    return Text("".join(_SPARKS[peak * (len(_SPARKS) - 1) // top] for peak in peaks), "blue")


def _growth(entry: Entry) -> int | None:
    sizes = entry.summary.prompt_sizes
    return max(sizes) - sizes[0] if sizes else None


def _model(entry: Entry) -> Text:
    """Without the region and maker that a platform puts before the name."""
    return Text(_MODEL_PREFIX.sub("", one_line(entry.summary.model or "")), "dim")


def _counts(
    heading: str, cells: int, count: Callable[[Entry], int | None], needs: int = 0
) -> Column:
    def draw(entry: Entry) -> str:
        number = count(entry) or 0
        return f"{number / 1e6:,.1f}M" if number >= 1e6 else f"{number:,}" if number else ""

    return Column(heading, cells, draw, count, right=True, needs=needs)


COLUMNS = (
    Column("Time, UTC", 16, _started, attrgetter("summary.started"), spared=len("2026-")),
    Column("Id", 8, lambda entry: Text(entry.id[:8], "dim"), needs=140),
    Column("Title", 17, _title, stretch=0.7),
    Column("Model", 9, _model, attrgetter("summary.model"), stretch=0.3),
    _counts("Turns", 5, attrgetter("summary.turns")),
    _counts("Round trips", 12, attrgetter("summary.round_trips"), needs=140),
    _counts("Tokens", 7, _tokens),
    Column("Cost", 9, lambda entry: dollars(entry.cost), attrgetter("cost"), right=True),
    Column("Errors", 6, draw_errors, attrgetter("summary.errors"), right=True),
    Column("Growth", _SPARK_CELLS, _sparkline, _growth),
)
