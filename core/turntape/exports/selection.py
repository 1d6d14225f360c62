"""The part of a store that the user asked for."""

from collections.abc import Iterator
from dataclasses import dataclass

from turntape.filters import NO_FILTERS, Filters
from turntape.model import Conversation, ConversationSummary, RoundTrip
from turntape.store import Store


@dataclass(frozen=True)
class Selection:
    """Each method reads as it goes, and holds one conversation at most."""

    store: Store
    filters: Filters = NO_FILTERS
    conversation: str | None = None  # a whole id

    def replies(self) -> Iterator[RoundTrip]:
        """The round trips, without their requests."""
        return self.store.round_trips(self.filters, conversation=self.conversation, requests=False)

    def summaries(self) -> list[ConversationSummary]:
        found = self.store.conversations(self.filters)
        return [each for each in found if self.conversation in (None, each.id)]

    def conversations(self) -> Iterator[Conversation]:
        """Whole, even if only one of their round trips passes the filters."""
        ids = [self.conversation] if self.conversation else [it.id for it in self.summaries()]
        return map(self.store.conversation, ids)

    def threads(self) -> Iterator[Conversation]:
        """The conversations, then each round trip that belongs to none, as one of its own."""
        yield from self.conversations()
        if self.conversation is None:
            for trip in self.store.summaries(self.filters, loose=True):
                yield Conversation(id=trip.id, round_trips=(self.store.round_trip(trip.id),))
