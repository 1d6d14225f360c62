"""A screen's keys, listed from the bindings of its classes under their `HELP_TITLE`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from textual.binding import Binding
from textual.screen import Screen

from turntape_viewer.tui.widgets.document import Piece
from turntape_viewer.tui.widgets.lines import Lines


def help_page(screen: Screen[Any], keymap: Mapping[str, str]) -> Iterator[Piece]:
    """The screen's own keys come first, then its panes', then those that they inherit."""
    nodes = [screen, *screen.query(Lines), screen.app]
    owners = [*map(type, nodes[:-1]), *(owner for node in nodes for owner in type(node).__mro__)]
    groups: defaultdict[str, list[Binding]] = defaultdict(list)
    for owner in dict.fromkeys(owners):
        if title := vars(owner).get("HELP_TITLE"):
            groups[title] += vars(owner)["BINDINGS"]
    for title, bindings in groups.items():
        yield f"{title}\n", "bold"
        for binding in bindings:
            keys = keymap.get(binding.id or "", binding.key).split(",")
            spelled = " ".join(screen.app.get_key_display(binding.with_key(each)) for each in keys)
            yield f"  {spelled:<11}", "bold yellow"
            yield f"{binding.tooltip}\n", ""
        yield "\n", ""
