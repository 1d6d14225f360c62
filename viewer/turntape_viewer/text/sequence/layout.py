"""Lay a conversation out as rows, in one pass."""

from collections.abc import Iterator

from msgspec.structs import replace

from turntape.analysis.growth import Growth, TripGrowth
from turntape.analysis.timing import pause_ms, turn_timings
from turntape.display import one_line, plural
from turntape.model import Conversation, Reply, RoundTrip, Text, ToolCall, ToolResult
from turntape.phrases import parts_line, text_line
from turntape_viewer.text.sequence import figures
from turntape_viewer.text.sequence.rows import Row
from turntape_viewer.text.sequence.tool_rows import ToolRows


def sequence_rows(conversation: Conversation, growth: Growth) -> list[Row]:
    """`growth` is that of `conversation`, which may hold tool traffic and nothing else."""
    layout = _Layout(conversation, growth)
    rows = []
    position = 0
    for position, timing in enumerate(turn_timings(conversation)):
        turn = growth.turns[position]
        rows.append(
            Row(
                kind="turn",
                turn=position,
                trip=turn.trips[0].trip,
                subject=turn,
                text=f"Turn {turn.turn.number}",
                figures=figures.of_turn(turn, timing),
            )
        )
        for each in turn.trips:
            rows += (replace(row, turn=position) for row in layout.rows(each))
    return rows + [replace(row, turn=position) for row in layout.tools.loose_until(None)]


class _Layout:
    def __init__(self, conversation: Conversation, growth: Growth) -> None:
        self.tools = ToolRows(conversation)
        self._trips = {trip.id: trip for trip in conversation.round_trips}
        self._numbers = {id_: f"#{number}" for number, id_ in enumerate(self._trips, 1)}
        self._scale = max((each.split.total for each in growth.trips if each.split), default=0)
        self._previous: RoundTrip | None = None
        self._latest_try: dict[str, RoundTrip] = {}

    def rows(self, growth: TripGrowth) -> Iterator[Row]:
        trip = growth.trip
        if trip.started:
            yield from self.tools.loose_until(trip.started)
        first_try = trip.retry_of or trip.id
        if tried := self._latest_try.get(first_try):
            yield self._retry(trip, tried)
        else:
            yield from self._lead_in(trip)
        yield from self._request(growth)
        yield from _reply_rows(trip)
        yield from self.tools.calls(trip)
        self._previous = self._latest_try[first_try] = trip

    def _retry(self, trip: RoundTrip, tried: RoundTrip) -> Row:
        pause = figures.duration(pause_ms(tried, trip))
        text = f"Retry of {self._numbers[tried.id]}{pause and f' after {pause}'}"
        return Row(kind="retry", trip=trip, text=text, quiet=True)

    def _lead_in(self, trip: RoundTrip) -> Iterator[Row]:
        """Where a request comes from, and what it brings: tool results, or a question."""
        parent = self._trips.get(trip.parent or "")
        if self._previous and parent is not self._previous:
            start = self._numbers[parent.id] if parent else "the start"
            yield Row(kind="branch", trip=trip, text=f"Branches from {start}", quiet=True)
        if trip.request is None:
            return
        new = trip.new_messages(parent)
        if parent is None and (earlier := len(trip.request.messages) - len(new)):
            yield _note(trip, f"The request holds {plural(earlier, 'earlier message')}.")
        yield from self.tools.results(trip, parent)
        for message in new:
            said = parts_line(tuple(p for p in message.parts if not isinstance(p, ToolResult)))
            if said and message.role == "user":
                yield Row(kind="question", trip=trip, subject=message, text=said)
            elif said:
                yield Row(kind="note", trip=trip, subject=message, text=f"{message.role}: {said}")

    def _request(self, growth: TripGrowth) -> Iterator[Row]:
        trip = growth.trip
        yield Row(
            kind="request",
            trip=trip,
            label=self._numbers[trip.id],
            text="" if trip.request else "request not recorded",
            quiet=True,
            figures=figures.of_request(growth),
            growth=growth,
            scale=self._scale,
        )
        if growth.cache_break:
            yield _note(trip, str(growth.cache_break))
        elif growth.change:
            yield _note(trip, f"Since {self._numbers[trip.parent or '']}, {growth.change}.")


def _reply_rows(trip: RoundTrip) -> Iterator[Row]:
    reply = trip.reply or Reply()
    row = Row(kind="reply", trip=trip, subject=reply.message, figures=figures.of_reply(trip))
    if trip.error:
        if reply.parts:
            yield replace(row, text=parts_line(reply.parts), figures="")
        status = trip.status if trip.status and trip.status >= 400 else None
        name = f"{status} {trip.error.code}" if status else trip.error.code
        name = trip.error.code if trip.error.code == str(status) else name
        text = f"{name}: {trip.error.message}" if trip.error.message else name
        yield replace(row, kind="error", text=text_line(text), failed=True)
    elif trip.reply is None:
        yield replace(row, text="reply not recorded", quiet=True)
    elif reply.stop_reason == "blocked":
        text = f"Blocked: {parts_line(reply.parts)}".removesuffix(": ")
        yield replace(row, kind="error", text=text, failed=True)
    else:
        yield from _said(row, reply)
    if trip.incomplete:
        yield replace(_note(trip, "The stream ended before the reply did."), failed=True)
    elif reply.stop_reason == "max_tokens":
        limit = f" of {trip.max_tokens:,} tokens" if trip.max_tokens else ""
        yield _note(trip, f"The reply was cut off at the output limit{limit}.")
    if trip.missing:
        yield _note(trip, text_line(trip.missing))


def _said(row: Row, reply: Reply) -> Iterator[Row]:
    calls, words = reply.tool_calls, text_line(reply.text)
    aside = parts_line(tuple(p for p in reply.parts if not isinstance(p, Text | ToolCall)))
    if calls:
        asked = f"{len(calls)} tools in parallel" if calls[1:] else one_line(calls[0].name)
        yield replace(row, text=words or aside or f"calls {asked}", quiet=not words)
        return
    yield replace(row, text=aside or ("answers" if words else "empty reply"), quiet=True)
    if words:
        yield replace(row, kind="answer", text=words, figures="")


def _note(trip: RoundTrip, text: str) -> Row:
    return Row(kind="note", trip=trip, text=text)
