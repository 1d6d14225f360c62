"""The detail pane: five pages about the selected row of the sequence."""

from functools import partial

from msgspec.structs import replace

from turntape.model import Capture
from turntape_viewer.text.sequence import Row
from turntape_viewer.tui.keys import Keys, key
from turntape_viewer.tui.library import LOOSE, Library, Opened
from turntape_viewer.tui.pages import arrow, content, wire
from turntape_viewer.tui.widgets.pager import Pager

_TABS = ("Arrow", "Request", "Reply", "Raw", "Headers")  # the first is named for the row

TAB_KEYS: Keys = [
    key("1", "tab('Arrow')", "Detail: the selected arrow, or what its request changed"),
    key("2", "tab('Request')", "Detail: the full request, as the model saw it"),
    key("3", "tab('Reply')", "Detail: the reply"),
    key("4", "tab('Raw')", "Detail: the raw JSON"),
    key("5", "tab('Headers')", "Detail: the headers"),
    key("right,l", "next_tab", "Detail: next tab"),
    key("left,h", "previous_tab", "Detail: previous tab"),
]


class DetailPane(Pager):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self._library = library
        self._tab = _TABS[0]
        self._opened: Opened | None = None
        self._row: Row | None = None
        self.open_tab(self._tab)

    def describe(self, opened: Opened | None, row: Row | None) -> None:
        unchanged = _identity(row) == _identity(self._row)
        self._opened, self._row = opened, row
        self.open_tab(self._tab, keep_place=unchanged)

    def step_tab(self, step: int) -> None:
        self.open_tab(_TABS[(_TABS.index(self._tab) + step) % len(_TABS)])

    def open_tab(self, tab: str, *, keep_place: bool = False) -> None:
        self._tab = tab
        self.retitle()
        page = partial(_page, self._library, self._opened, self._row, tab)
        self.show(page, keep_place=keep_place)

    def retitle(self) -> None:
        """Markup, so that a tab can be clicked. None of it is recorded text."""
        names = (arrow.name(self._row) if self._row else "Detail", *_TABS[1:])
        tabs = (
            f"[@click=screen.tab('{tab}') {'bold reverse' if tab == self._tab else 'not bold'}]"
            f" {number} {name} [/]"
            for number, (tab, name) in enumerate(zip(_TABS, names, strict=True), 1)
        )
        self.border_title = "".join(tabs) + (self.find_note and f"· {self.find_note} ")


def _identity(row: Row | None) -> object:
    """The same for a row when its conversation is read again."""
    return row and (row.trip and row.trip.id, row.kind, row.label, row.text)


def _page(
    library: Library, opened: Opened | None, row: Row | None, tab: str, width: int
) -> content.Pieces:
    if opened is None or row is None:
        return iter(())
    if tab in ("Raw", "Headers"):
        captures = _captures(library, row)
        if tab == "Headers":
            return wire.headers(captures)
        is_response = row.kind in ("reply", "error", "answer")
        is_response |= row.kind == ("result" if row.exchange else "call")
        return wire.bodies(captures, response_first=is_response)
    if row.trip and opened.entry.id == LOOSE:  # The list of these holds no bodies.
        with library.open() as store:
            row = replace(row, trip=store.round_trip(row.trip.id))
    if tab == "Arrow" or row.trip is None:
        return arrow.page(opened, row, width)
    return arrow.request(row.trip) if tab == "Request" else arrow.reply(row.trip)


def _captures(library: Library, row: Row) -> tuple[Capture, ...]:
    if row.exchange:
        return (row.exchange.capture,)
    with library.open() as store:
        return store.captures(row.trip.id) if row.trip else ()
