"""The top line: what is open, and how its loading goes."""

from rich.text import Text
from textual.widget import Widget


class StatusLine(Widget):
    """Shows the app's `title` on the left and its `sub_title` on the right."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.watch(self.app, "sub_title", self._changed)

    def _changed(self) -> None:
        self.refresh()

    def render(self) -> Text:
        right = Text(f" {self.app.sub_title} ", "yellow")
        left = Text.assemble((" turntape ", "bold reverse blue"), " ", self.app.title)
        left.truncate(max(self.size.width - right.cell_len, 10), overflow="ellipsis", pad=True)
        return left + right
