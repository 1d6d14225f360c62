"""From conversations to a tape's text."""

from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec.structs import replace

from turntape.atomic import replacing
from turntape.jsonvalue import Json, JsonObject
from turntape.model import Conversation, Reply, Request, RoundTrip, Usage
from turntape.tape.document import (
    VERSION,
    Entry,
    Error,
    Inherited,
    Region,
    Timing,
    ToolTraffic,
    UsageShape,
    recast,
)
from turntape.tape.expectations import Expectations
from turntape.tape.history import lift_cache_points, write_messages
from turntape.tape.lineage import State, usual_stop_reason
from turntape.tape.parts import write_parts
from turntape.tape.tape import Tape
from turntape.tape.traffic import write_traffic
from turntape.tape.yaml_text import yaml_text


def write_tape(tape: Tape, path: Path | str) -> None:
    text = yaml_text(msgspec.to_builtins(_document(tape)))
    with replacing(Path(path)) as file:
        file.write(text.encode())


def _document(tape: Tape) -> JsonObject:
    first = _state(tape.round_trips[0])
    shared = replace(first.request, messages=(), session_id=None)
    top = State(api=first.api, region=first.region, request=shared)
    document: JsonObject = {"turntape": VERSION}
    if tape.ignore:
        document["ignore"] = tape.ignore
    if tape.redact is not None:
        document["redact"] = tape.redact or True
    if tape.expect != Expectations():
        document["expect"] = tape.expect
    document |= _changes(top, State())
    document["conversations"] = [_conversation(each, top) for each in tape.conversations]
    return document


def _conversation(conversation: Conversation, top: State) -> JsonObject:
    traffic: defaultdict[str | None, list[ToolTraffic]] = defaultdict(list)
    for exchange in conversation.tool_exchanges:
        traffic[exchange.round_trip].append(write_traffic(exchange))
    states: dict[str | None, State] = {}
    entries: dict[str | None, Entry] = {}
    numbers = {trip.id: number for number, trip in enumerate(conversation.round_trips, 1)}

    def label(trip_id: str) -> str:
        entries[trip_id].label = name = f"trip-{numbers[trip_id]}"
        return name

    previous = None
    for trip in conversation.round_trips:
        state = _state(trip)
        retried = trip.retry_of if trip.retry_of in states else None
        parent = trip.parent if trip.parent in states else None
        base = states[retried] if retried else states[parent].continued() if parent else top
        entry = _entry(trip, state, base, is_retry=bool(retried))
        if retried:
            entry.retry_of = label(retried)
        elif parent != previous:
            entry.parent = parent and label(parent)
        entry.tool_traffic = traffic.pop(trip.id, [])
        states[trip.id], entries[trip.id], previous = state, entry, trip.id
    written: JsonObject = {"round_trips": list(map(_label_first, entries.values()))}
    if unplaced := [each for group in traffic.values() for each in group]:
        written["tool_traffic"] = unplaced
    return written


def _state(trip: RoundTrip) -> State:
    request = trip.request or Request()
    messages, cache_points = lift_cache_points(request.messages)
    return State(
        api=trip.api,
        region=_valid_region(trip.region),
        request=replace(request, messages=messages),
        cache_points=cache_points,
        turn=trip.turn or 1,
        answer=replace(trip.reply or Reply(), error=trip.error),
    )


def _valid_region(region: str | None) -> str | None:
    try:
        return str(msgspec.convert(region, Region))
    except msgspec.ValidationError:
        return None


def _entry(trip: RoundTrip, state: State, base: State, *, is_retry: bool) -> Entry:
    request, reply = state.request, state.answer
    entry = write_messages(request.messages, base.history_for(request))
    entry = replace(entry, **_changes(state, base), previous_reply_id=request.previous_reply_id)
    if state.turn != base.turn_of(request, is_retry=is_retry):
        entry.turn = state.turn
    if reply.parts or not reply.error:
        entry.reply = write_parts(reply.parts)
    if reply.stop_reason != usual_stop_reason(reply):
        entry.stop_reason = reply.stop_reason
    if reply.error:
        entry.error = Error(reply.error.code, trip.status, reply.error.message)
    if trip.usage != Usage():
        entry.usage = recast(trip.usage, UsageShape)
    timing = Timing(trip.started, _whole(trip.latency_ms), _whole(trip.first_token_ms))
    if timing != Timing():
        entry.timing = timing
    return replace(entry, incomplete=reply.incomplete, reply_id=reply.id, reply_extra=reply.extra)


def _changes(state: State, base: State) -> JsonObject:
    """The inherited keys whose values are not the base's."""
    request, inherited = state.request, base.request
    changes: JsonObject = {}
    for key in Inherited.__struct_fields__:
        new, old = (state, base) if key in State.__struct_fields__ else (request, inherited)
        if getattr(new, key) != getattr(old, key):
            changes[key] = getattr(new, key)
    if "system" in changes:
        changes["system"] = write_parts(request.system)
    if "tools" in changes:
        known = {tool.name: tool for tool in inherited.tools}
        changes["tools"] = [
            tool.name if known.get(tool.name) == tool else tool for tool in request.tools
        ]
    return changes


def _label_first(entry: Entry) -> Json:
    keys = msgspec.to_builtins(entry)
    return {key: keys[key] for key in ("label", "parent", "retry_of") if key in keys} | keys


def _whole(milliseconds: float | None) -> int | None:
    return None if milliseconds is None else round(milliseconds)
