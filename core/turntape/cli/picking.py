"""Which conversation a command is about."""

from turntape.filters import Filters
from turntape.model import Conversation
from turntape.store import Store


def picked_conversation(store: Store, prefix: str | None, filters: Filters) -> Conversation:
    """The one named or the only one. Where only tools were recorded, their traffic."""
    if prefix is None and not store.conversations(filters, limit=1):
        exchanges = tuple(store.tool_exchanges(filters))
        if exchanges:
            title = "Tool traffic: no conversation with a model was recorded"
            return Conversation(id="", title=title, round_trips=(), tool_exchanges=exchanges)
    return store.conversation(prefix, filters)
