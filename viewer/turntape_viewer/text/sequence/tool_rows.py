"""Rows for tool calls and their results, with the tools' own traffic where it was recorded."""

from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import urlsplit

from turntape.analysis.tool_results import calls_answered_by
from turntape.display import one_line
from turntape.jsonvalue import as_object, dump, parse
from turntape.model import Conversation, RoundTrip, ToolCall, ToolExchange, ToolResult
from turntape.phrases import call_line, part_line, text_line
from turntape_viewer.text.sequence import figures
from turntape_viewer.text.sequence.rows import Row


class ToolRows:
    def __init__(self, conversation: Conversation) -> None:
        trips = {trip.id: trip for trip in conversation.round_trips}
        self._traffic: defaultdict[int, list[ToolExchange]] = defaultdict(list)  # by id(call)
        self._loose: deque[ToolExchange] = deque()  # what no call of the model explains
        for exchange in conversation.tool_exchanges:
            calls = _calls_of(trips.get(exchange.round_trip or ""))
            if exchange.call_index is not None and exchange.call_index < len(calls):
                self._traffic[id(calls[exchange.call_index])].append(exchange)
            else:
                self._loose.append(exchange)
        self._answers = {
            trip.id: calls_answered_by(trip, trips.get(trip.parent or ""))
            for trip in trips.values()
        }
        self._answered = {id(call) for pairs in self._answers.values() for call, _ in pairs}

    def calls(self, trip: RoundTrip) -> Iterator[Row]:
        """The calls of a reply, and the results that no later request brings."""
        calls = _calls_of(trip)
        labels = _labels(calls)
        for call in calls:
            traffic = self._traffic.get(id(call), [])
            for earlier in traffic[:-1]:  # The application tried the tool more than once.
                yield from _exchange_rows(earlier, trip, labels[id(call)])
            yield Row(
                kind="call",
                trip=trip,
                subject=call,
                exchange=traffic[-1] if traffic else None,
                label=labels[id(call)],
                text=part_line(call),
                figures="malformed arguments" if call.malformed else "",
                failed=call.malformed,
            )
        for call in calls:
            if id(call) in self._answered:
                continue
            if traffic := self._traffic.get(id(call), []):
                yield _traffic_result(traffic[-1], trip, labels[id(call)])
            else:
                text = f"No result of {one_line(call.name, 60)} was recorded."
                yield Row(kind="note", trip=trip, subject=call, text=text, quiet=True)

    def results(self, trip: RoundTrip, parent: RoundTrip | None) -> Iterator[Row]:
        """The results that a request brings, in the order of their calls."""
        labels = _labels(_calls_of(parent))
        answers = self._answers[trip.id]
        for call, result in answers:
            traffic = self._traffic.get(id(call), [])
            yield _result(result, trip, labels.get(id(call), ""), traffic[-1] if traffic else None)
        paired = {id(result) for _, result in answers}
        for message in trip.request.new_messages if trip.request else ():
            for result in message.tool_results:
                if id(result) not in paired:
                    yield _result(result, trip, "", None)

    def loose_until(self, moment: datetime | None) -> Iterator[Row]:
        """Traffic that belongs to no call, up to `moment`; with None, all that is left."""
        while self._loose:
            started = self._loose[0].capture.started
            if moment and (started is None or started > moment):
                return
            yield from _exchange_rows(self._loose.popleft(), None, "")


def _calls_of(trip: RoundTrip | None) -> tuple[ToolCall, ...]:
    return trip.reply.tool_calls if trip and trip.reply else ()


def _labels(calls: tuple[ToolCall, ...]) -> dict[int, str]:
    return {
        id(call): f"{number}/{len(calls)}" if len(calls) > 1 else ""
        for number, call in enumerate(calls, 1)
    }


def _result(result: ToolResult, trip: RoundTrip, label: str, exchange: ToolExchange | None) -> Row:
    return Row(
        kind="result",
        trip=trip,
        subject=result,
        exchange=exchange,
        label=label,
        text=part_line(result),
        figures=figures.of_exchange(exchange),
        failed=result.is_error or bool(exchange and exchange.is_error),
    )


def _exchange_rows(exchange: ToolExchange, trip: RoundTrip | None, label: str) -> Iterator[Row]:
    capture = exchange.capture
    if exchange.name is not None:
        text = call_line(exchange.name, exchange.arguments)
    else:
        method = as_object(parse(capture.request_body)).get("method")
        text = one_line(f"MCP {method or f'{capture.method} {urlsplit(capture.url).path}'}")
    yield Row(
        kind="call",
        trip=trip,
        subject=exchange,
        exchange=exchange,
        label=label,
        text=text,
        quiet=exchange.name is None,
    )
    yield _traffic_result(exchange, trip, label)


def _traffic_result(exchange: ToolExchange, trip: RoundTrip | None, label: str) -> Row:
    structured = exchange.structured_result
    said = exchange.result or ("" if structured is None else dump(structured))
    offered = ", ".join(tool.name for tool in exchange.definitions)
    return Row(
        kind="result",
        trip=trip,
        subject=exchange,
        exchange=exchange,
        label=label,
        text=text_line(offered or said or exchange.capture.broken or ""),
        quiet=exchange.name is None,
        figures=figures.of_exchange(exchange),
        failed=exchange.is_error,
    )
