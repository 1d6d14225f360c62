"""Each tool definition, message and result, with its size and its cost over all resends."""

from collections.abc import Callable, Collection
from operator import attrgetter

from rich.text import Text

from turntape.analysis.growth import Item
from turntape.display import plural
from turntape.model import ToolDefinition
from turntape_viewer.text import spending
from turntape_viewer.text.sequence.figures import joined
from turntape_viewer.tui.pages import content
from turntape_viewer.tui.widgets.table import Column, Table


def _figure(index: int) -> Callable[[Item], str]:
    return lambda item: spending.item_figures(item)[index]


def _escapes(item: Item) -> int:
    return item.escape_tokens * item.sends


class ItemList(Table[Item]):
    COLUMNS = (
        Column("Total", 10, _figure(2), attrgetter("total_tokens"), right=True),
        Column("Tokens", 8, _figure(0), attrgetter("tokens"), right=True),
        Column("Sent", 6, _figure(1), attrgetter("sends"), right=True),
        Column("Cost", 11, _figure(3), attrgetter("cost"), right=True),
        Column(
            "\\uXXXX",
            7,
            lambda item: Text(f"~{_escapes(item):,}" if item.escape_tokens else "", "yellow"),
            _escapes,
            right=True,
        ),
        Column(
            "Kind", 6, lambda item: Text(spending.KIND_NAMES[item.kind], "dim"), attrgetter("kind")
        ),
        Column("What", 10, attrgetter("label"), stretch=1),
    )

    def __init__(self) -> None:
        super().__init__()
        self.items: tuple[Item, ...] = ()

    def narrow(self, name: str, trip_ids: Collection[str]) -> None:
        """To what these round trips were the first to send. With none, list everything."""
        wanted = set(trip_ids)
        rows = [item for item in self.items if not wanted or item.trip.id in wanted]
        self.set_title(f"First sent in {name}" if wanted else "Everything, over all resends")
        self.show(self.in_order(rows), when_empty="Nothing new was sent.")


def item_page(item: Item | None, width: int) -> content.Pieces:
    if item is None:
        return
    tokens, _, total, cost = spending.item_figures(item)
    yield from content.remark(
        joined(f"{tokens} tokens, sent {plural(item.sends, 'time')}: {total}", cost)
    )
    if item.source is None:
        yield from content.remark("The provider counted these, and no request shows them.", "")
    elif isinstance(item.source, ToolDefinition):
        yield from content.tool(item.source)
    else:
        yield from content.part(item.source)
