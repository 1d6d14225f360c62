"""Each tool call that a model made, with all that is known of how it went."""

from collections.abc import Iterator

import msgspec

from turntape.analysis.tool_results import calls_answered_by
from turntape.model import Conversation, RoundTrip, ToolCall, ToolExchange, ToolResult


class MadeCall(msgspec.Struct, frozen=True, kw_only=True):
    trip: RoundTrip
    position: int  # in the reply, from 0
    call: ToolCall
    result: ToolResult | None  # as the model first saw it
    exchange: ToolExchange | None  # the last try, where the tool's own traffic was recorded

    @property
    def result_text(self) -> str | None:
        if self.result:
            return self.result.text
        return self.exchange.result if self.exchange else None

    @property
    def is_error(self) -> bool | None:
        outcomes = [each.is_error for each in (self.result, self.exchange) if each]
        return any(outcomes) if outcomes else None


def calls_made(conversation: Conversation) -> Iterator[MadeCall]:
    trips = {trip.id: trip for trip in conversation.round_trips}
    results = {
        (trip.parent, id(call)): result
        for trip in reversed(conversation.round_trips)
        for call, result in calls_answered_by(trip, trips.get(trip.parent or ""))
    }
    traffic = {(each.round_trip, each.call_index): each for each in conversation.tool_exchanges}
    for trip in conversation.round_trips:
        for position, call in enumerate(trip.reply.tool_calls if trip.reply else ()):
            yield MadeCall(
                trip=trip,
                position=position,
                call=call,
                result=results.get((trip.id, id(call))),
                exchange=traffic.get((trip.id, position)),
            )
