"""Time spent in the model against time spent in tools."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

import msgspec

from turntape.model import Conversation, RoundTrip, ToolExchange

_MILLISECOND = timedelta(milliseconds=1)


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    model_ms: float | None = None
    tools_ms: float | None = None
    inferred: bool = False  # some tool time is the pause between round trips, app and all


def turn_timings(conversation: Conversation) -> list[Timing]:
    """One for each of `conversation.turns`."""
    traffic: defaultdict[str | None, list[ToolExchange]] = defaultdict(list)
    for exchange in conversation.tool_exchanges:
        traffic[exchange.round_trip].append(exchange)
    # The first child, since a later one also waited for a retry.
    following = {trip.parent: trip for trip in reversed(conversation.round_trips)}
    timings = []
    for turn in conversation.turns:
        callers = [trip for trip in turn.round_trips if trip.reply and trip.reply.tool_calls]
        pauses = _sum(
            pause_ms(trip, following[trip.id])
            for trip in callers
            if trip.id in following and trip.id not in traffic
        )
        measured = _sum(_busy_ms(traffic.get(trip.id, ())) for trip in callers)
        timings.append(
            Timing(
                model_ms=_sum(trip.latency_ms for trip in turn.round_trips),
                tools_ms=_sum([measured, pauses]),
                inferred=pauses is not None,
            )
        )
    return timings


def pause_ms(earlier: RoundTrip, later: RoundTrip) -> float | None:
    """From the end of one round trip to the start of another."""
    if earlier.started is None or later.started is None:
        return None
    if earlier.latency_ms is None and earlier.error is None:
        return None
    return max((later.started - earlier.started) / _MILLISECOND - (earlier.latency_ms or 0), 0)


def _busy_ms(exchanges: Iterable[ToolExchange]) -> float | None:
    """How long any of them was running: parallel calls overlap."""
    spans = sorted(
        (each.capture.started.timestamp() * 1000, each.capture.duration_ms)
        for each in exchanges
        if each.capture.started and each.capture.duration_ms is not None
    )
    busy, reached = 0.0, float("-inf")
    for start, duration in spans:
        busy += max(duration - max(reached - start, 0), 0)
        reached = max(reached, start + duration)
    return busy if spans else None


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
