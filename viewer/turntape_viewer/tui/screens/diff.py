"""Two conversations, side by side."""

from turntape.analysis.diff import diff_conversations
from turntape.model import Conversation
from turntape_viewer.text.diff import render_diff
from turntape_viewer.tui.screens.base import SideScreen
from turntape_viewer.tui.widgets.document import rendered
from turntape_viewer.tui.widgets.pager import Pager


class DiffScreen(SideScreen):
    def __init__(self, before: Conversation, after: Conversation) -> None:
        pager = Pager("Diff")
        names = before.id[:8], after.id[:8]
        pager.show(
            lambda width: rendered(render_diff(diff_conversations(before, after), names), width)
        )
        super().__init__([pager])
