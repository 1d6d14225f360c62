"""A sheet of text over the current screen, such as the help."""

from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.screen import ModalScreen

from turntape_viewer.tui.keys import Keys, key
from turntape_viewer.tui.widgets.document import Piece
from turntape_viewer.tui.widgets.pager import Pager
from turntape_viewer.tui.widgets.prompt import Prompt


class Sheet(ModalScreen[None]):
    BINDINGS: ClassVar[Keys] = [key("escape", "close", "Close")]
    AUTO_FOCUS = "Pager"

    def __init__(self, title: str, pieces: Iterable[Piece]) -> None:
        super().__init__()
        self._title, self._pieces = title, list(pieces)

    def compose(self) -> ComposeResult:
        pager = Pager(f"{self._title} · Escape closes")
        pager.show(lambda width: self._pieces)
        yield pager
        yield Prompt()

    def action_close(self) -> None:
        self.dismiss()
