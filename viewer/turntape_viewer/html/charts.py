"""The geometry of the page's stacked charts, as percentages."""

from typing import NamedTuple

from turntape import prices
from turntape.analysis.growth import SEGMENTS, Growth, Split
from turntape_viewer.text.sequence import figures

_WINDOW_IN_SIGHT = 4  # The window is drawn once the largest prompt is a quarter of it.


class Column(NamedTuple):
    name: str
    value: str
    split: Split
    cached: int
    refused: bool = False


class Chart(NamedTuple):
    title: str
    columns: list[Column]
    scale: int
    window: int | None = None


def segments(split: Split, scale: int) -> list[tuple[str, int, float]]:
    """The name, tokens and percentage of the scale of each segment that has any tokens."""
    sizes = zip(SEGMENTS, split.sizes, strict=True)
    return [(name, size, round(100 * size / scale, 2)) for name, size in sizes if size]


def charts_of(growth: Growth) -> list[Chart]:
    if not growth.split.total:
        return []
    return [_by_round_trip(growth), *([_by_turn(growth)] if len(growth.turns) > 1 else [])]


def _by_round_trip(growth: Growth) -> Chart:
    columns = [
        Column(
            f"#{number}",
            figures.input_tokens(each),
            each.split or Split(),
            each.trip.usage.cache_read_tokens or 0,
            refused=not each.counts,
        )
        for number, each in enumerate(growth.trips, 1)
    ]
    scale = max(column.split.total for column in columns)
    window = prices.context_window(growth.trips[-1].trip.model)
    if window and window <= scale * _WINDOW_IN_SIGHT:
        scale = max(scale, window)
    return Chart("Input tokens by round trip", columns, scale, window)


def _by_turn(growth: Growth) -> Chart:
    columns = [
        Column(
            f"Turn {turn.turn.number}",
            f"{'~' * turn.estimated}{turn.split.total:,}",
            turn.split,
            sum(each.trip.usage.cache_read_tokens or 0 for each in turn.trips),
        )
        for turn in growth.turns
    ]
    return Chart("Input tokens by turn", columns, max(column.split.total for column in columns))
