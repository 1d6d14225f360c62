"""Which conversation a command is about."""

from datetime import timedelta

from turntape.filters import Filters
from turntape.model import Conversation
from turntape.store import Store

_SOON_AFTER = timedelta(minutes=2)


def picked_conversation(store: Store, prefix: str | None, filters: Filters) -> Conversation:
    """The one named or the only one. Where only tools were recorded, their traffic."""
    if prefix is None and not store.conversations(filters, limit=1):
        exchanges = tuple(store.tool_exchanges(filters))
        if exchanges:
            title = "Tool traffic: no conversation with a model was recorded"
            return Conversation(id="", title=title, round_trips=(), tool_exchanges=exchanges)
    return store.conversation(prefix, filters)


def bodiless_failures(store: Store, conversation: Conversation) -> int:
    """How many failed calls may be this conversation's, going by model, caller and time."""
    times = [trip.started for trip in conversation.round_trips if trip.started]
    if not times:
        return 0
    last = conversation.round_trips[-1]
    around = Filters(since=min(times), until=max(times) + _SOON_AFTER, errors=True)
    failed = store.summaries(around, loose=True)
    return sum((trip.model, trip.caller) == (last.model, last.caller) for trip in failed)
