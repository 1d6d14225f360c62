"""Why a conversation is so big: a chart of its growth, and what each thing in it cost."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Container
from textual.widgets import Static

from turntape import prices
from turntape.analysis.growth import Growth, TripGrowth, measure_growth
from turntape.model import Conversation
from turntape_viewer.text import spending
from turntape_viewer.tui.jobs import Job
from turntape_viewer.tui.keys import Keys, key
from turntape_viewer.tui.library import Opened
from turntape_viewer.tui.panes.chart import Chart
from turntape_viewer.tui.panes.items import ItemList, item_page
from turntape_viewer.tui.screens.base import Destination, SideScreen
from turntape_viewer.tui.widgets.pager import Pager
from turntape_viewer.tui.widgets.row_list import RowList


class TokensScreen(SideScreen):
    HELP_TITLE = "Tokens"
    BINDINGS: ClassVar[Keys] = [
        key("t", "chart_by", "Chart by turn, or by round trip", footer="By turn"),
        key("w", "window", "Scale the chart to the context window, or back", footer="Window"),
        key("v", "visit", "View the selection in the sequence", footer="In sequence"),
    ]

    def __init__(self, opened: Opened) -> None:
        self.chart, self.items, self.source = Chart(), ItemList(), Pager("In full")
        super().__init__([self.chart, self.items, self.source])
        self._conversation = opened.conversation
        self._verdict = Static("Measuring…", classes="remark")
        self._cache = Static(classes="remark")
        self._broken: list[TripGrowth] = []

    def compose_body(self) -> ComposeResult:
        yield self._verdict
        yield self.chart
        yield self._cache
        yield Container(self.items, self.source, id="lower")

    def on_mount(self) -> None:
        Job(self).start(partial(_measure, self._conversation), self._measured)

    def _measured(self, measured: tuple[Growth, int | None, Text]) -> None:
        growth, window, verdict = measured
        self._verdict.update(verdict)
        self._broken = [each for each in growth.trips if each.cache_break]
        self._cache.set_class(not self._broken, "-empty")
        self.items.items = growth.items
        self.chart.plot(growth, window)

    @on(RowList.Moved, "Chart")
    def _list_items(self) -> None:
        if bar := self.chart.selected:
            self.items.narrow(bar.name, bar.trip_ids)
            self._cache.update(_cache_note(bar.trips or self._broken))

    @on(RowList.Moved, "ItemList")
    def _show_item(self) -> None:
        self.source.show(partial(item_page, self.items.selected))

    def on_row_list_chosen(self) -> None:
        self.action_next_pane()

    def action_back(self) -> None:
        if self.active is self.source:
            self.activate(self.items)
        else:
            super().action_back()

    def action_chart_by(self) -> None:
        self.chart.switch_unit()

    def action_window(self) -> None:
        self.chart.switch_scale()

    def action_visit(self) -> None:
        bar, item = self.chart.selected, self.items.selected
        if self.active is not self.chart and item:
            self.dismiss(Destination(round_trip=item.trip.id))
        else:
            self.dismiss(Destination(round_trip=bar.trip_ids[0] if bar and bar.trip_ids else None))


def _measure(conversation: Conversation) -> tuple[Growth, int | None, Text]:
    growth = measure_growth(conversation)
    window = prices.context_window(conversation.round_trips[-1].model)
    return growth, window, Text("\n").join(_verdict(growth))


def _verdict(growth: Growth) -> Iterator[Text]:
    yield Text(spending.headline(growth), "bold")
    yield spending.draw_shares(growth)
    yield Text(spending.totals(growth))
    if escapes := spending.escape_note(growth):
        yield Text(escapes, "yellow")
    yield Text(spending.estimate_note(growth), "dim")


def _cache_note(trips: Iterable[TripGrowth]) -> Text:
    """The worst break among these round trips."""
    breaks = [each.cache_break for each in trips if each.cache_break]
    if not breaks:
        return Text("Nothing broke the prompt cache here.", "dim")
    worst = max(breaks, key=lambda each: each.lost_tokens)
    others = f" It is the largest of {len(breaks):,} breaks." if breaks[1:] else ""
    return Text(f"! {worst}{others}", "yellow")
