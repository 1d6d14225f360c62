"""The footer. Textual's own mounts a widget for each key, which costs more than all the panes."""

from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget

_ALWAYS_SHOWN = 2  # the last two: help and quit


class KeyBar(Widget):
    """The keys that work now and have a footer label, as many as fit. Each can be clicked."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.auto_links = False  # which would paint each key as a link
        self.screen.bindings_updated_signal.subscribe(self, self._changed)

    def _changed(self, screen: Screen[object]) -> None:
        self.refresh()

    def render(self) -> Content:
        bindings: dict[str, Binding] = {}
        for _, binding, _, _ in self.screen.active_bindings.values():
            if binding.show:
                bindings.setdefault(binding.action, binding)
        keys = list(map(self._draw, bindings.values()))
        for gap in ("  ", " "):
            if Content(gap).join(keys).cell_length <= self.size.width:
                break
        while Content(gap).join(keys).cell_length > self.size.width and keys[_ALWAYS_SHOWN:]:
            del keys[-_ALWAYS_SHOWN - 1]
        return Content(gap).join(keys)

    def _draw(self, binding: Binding) -> Content:
        name = self.app.get_key_display(binding)
        label = Content.assemble((name, "bold $accent"), f" {binding.description}")
        return label.stylize(f"@click=app.simulate_key({binding.key!r})")
