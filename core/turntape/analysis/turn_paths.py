"""What each turn of a conversation came to, without the retries and dead ends on the way."""

from collections import defaultdict

from turntape.analysis.tool_results import AnsweredCall, calls_answered_by
from turntape.model import Conversation, Reply, RoundTrip, Turn


class TurnPath(Turn, frozen=True, kw_only=True):
    """One line of round trips through a turn, each the parent of the next."""

    @property
    def replies(self) -> tuple[Reply, ...]:
        """One for each step. A failure at the end is left out: it shows no behaviour."""
        trips = self.round_trips if is_whole(self.round_trips[-1]) else self.round_trips[:-1]
        return tuple(trip.reply or Reply() for trip in trips)

    def answered(self, step: int) -> list[AnsweredCall]:
        """The calls of one step whose results were recorded."""
        if step + 1 >= len(self.round_trips):
            return []
        return calls_answered_by(self.round_trips[step + 1], self.round_trips[step])

    @property
    def answer(self) -> str | None:
        """None: the turn stops at a failure, or where the model waits for the application."""
        last = self.round_trips[-1]
        if not (last.reply and is_whole(last)) or last.reply.tool_calls:
            return None
        return (
            None
            if last.reply.stop_reason == "tool_use" and not last.reply.text
            else last.reply.text
        )


def is_whole(trip: RoundTrip) -> bool:
    reply = trip.reply
    return reply is not None and not (trip.error or reply.error or reply.incomplete)


def turn_paths(conversation: Conversation) -> list[TurnPath]:
    """A path for each question that was asked. An edited question is a turn of its own.

    Among tries of one request, the path takes the one that the conversation went on from, and
    otherwise the latest with a whole reply.
    """
    trips = [trip for trip in conversation.round_trips if trip.request]
    by_id = {trip.id: trip for trip in trips}
    reach = _reach(trips)
    openings: dict[tuple[str | None, str], list[RoundTrip]] = defaultdict(list)
    onward: dict[str, list[RoundTrip]] = defaultdict(list)
    for trip in trips:
        parent = by_id.get(trip.parent or "")
        if parent and parent.turn == trip.turn:
            onward[parent.id].append(trip)
        else:
            openings[trip.parent, Turn(number=0, round_trips=(trip,)).question].append(trip)

    paths = []
    for tries in openings.values():
        line: list[RoundTrip] = []
        while tries:
            line.append(max(reversed(tries), key=lambda trip: reach[trip.id]))
            tries = onward[line[-1].id]
        paths.append(TurnPath(number=line[0].turn or 1, round_trips=tuple(line)))
    return paths


def _reach(trips: list[RoundTrip]) -> dict[str, int]:
    """How far each round trip leads. A whole reply counts for more than a failure."""
    below: dict[str | None, int] = defaultdict(int)
    reach = {}
    for trip in reversed(trips):
        reach[trip.id] = below[trip.id] + (2 if is_whole(trip) else 1)
        below[trip.parent] = max(below[trip.parent], reach[trip.id])
    return reach
