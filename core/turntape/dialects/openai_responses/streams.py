"""Responses stream events, both ways."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turntape.dialects.framing import typed_sse_event
from turntape.dialects.openai_responses import replies
from turntape.dialects.shared.reading import pick
from turntape.dialects.shared.streams import Growing
from turntape.dialects.shared.writing import SSE, ReplyWriter
from turntape.jsonvalue import Json, JsonObject, as_count, as_object, objects
from turntape.model import Reply, Request

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# For each kind of delta: the type of its item, the field it adds to, and that of a part in it.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text"),
    "response.function_call_arguments.delta": ("function_call", "arguments", None),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input", None),
}


def read_stream(events: Iterable[Json]) -> Reply:
    """The last event has the whole reply. The others count when it never came, or has no items."""
    response: JsonObject = {}
    items: defaultdict[int | None, Growing] = defaultdict(Growing)
    has_ended = False
    for event in map(as_object, events):
        kind, index = str(event.get("type")), as_count(event.get("output_index"))
        if kind in _DELTAS:
            items[index].add(kind, event.get("delta"))
        elif isinstance(item := event.get("item"), dict):
            items[index].begin(item)
        response = as_object(event.get("response")) or response
        has_ended = has_ended or kind in _LAST_EVENTS
    output = response.get("output") or [_whole_item(item.whole()) for item in items.values()]
    return replace(replies.read_reply(response | {"output": output}), incomplete=not has_ended)


def _whole_item(item: JsonObject) -> JsonObject:
    for kind, (item_type, field, part_type) in _DELTAS.items():
        if text := item.pop(kind, None):
            item = {"type": item_type, **item}
            item[field] = [{"type": part_type, "text": text}] if part_type else text
    return item


def write_events(request: Request, reply: Reply) -> Iterator[JsonObject]:
    for number, event in enumerate(_events(request, reply)):
        yield event | {"sequence_number": number}


def _events(request: Request, reply: Reply) -> Iterator[JsonObject]:
    response = replies.write_body(request, reply)
    begun: JsonObject = {"status": "in_progress", "output": [], "usage": None, "error": None}
    if reply.id or reply.parts or not reply.error:
        yield {"type": "response.created", "response": response | begun}
        yield {"type": "response.in_progress", "response": response | begun}
    for index, item in enumerate(objects(response["output"])):
        yield from _item_events(item, {"output_index": index})
    if reply.error:
        yield {"type": "error", **response["error"], "error": response["error"]}
        if reply.id:
            yield {"type": "response.failed", "response": response}
    elif not reply.incomplete:
        status = "incomplete" if response["status"] == "incomplete" else "completed"
        yield {"type": f"response.{status}", "response": response}


def _item_events(item: JsonObject, place: JsonObject) -> Iterator[JsonObject]:
    inside = place | {"item_id": item.get("id", "")}
    start: JsonObject = {}
    events: list[JsonObject] = []
    for delta, (item_type, field, part_type) in _DELTAS.items():
        if item.get("type") == item_type and field in item:
            start[field] = [] if part_type else ""
            stem = delta.removesuffix(".delta")
            if part_type:
                events += _part_events(stem, field, objects(item[field]), inside)
            else:
                events += _text_events(stem, field, item[field], inside | pick(item, "name"))
    yield {"type": "response.output_item.added", "item": item | start, **place}
    yield from events
    yield {"type": "response.output_item.done", "item": item, **place}


def _part_events(
    stem: str, field: str, parts: list[JsonObject], inside: JsonObject
) -> Iterator[JsonObject]:
    holder = "response.reasoning_summary_part" if field == "summary" else "response.content_part"
    for index, part in enumerate(parts):
        place = inside | {f"{field}_index": index}
        own_stem, name = ("response.refusal", "refusal") if "refusal" in part else (stem, "text")
        logprobs: JsonObject = {"logprobs": []} if part.get("type") == "output_text" else {}
        yield {"type": f"{holder}.added", "part": part | {name: ""}, **place}
        yield from _text_events(own_stem, name, part.get(name, ""), place | logprobs)
        yield {"type": f"{holder}.done", "part": part, **place}


def _text_events(stem: str, name: str, text: Json, place: JsonObject) -> list[JsonObject]:
    return [
        {"type": f"{stem}.delta", "delta": text, **place},
        {"type": f"{stem}.done", name: text, **place},
    ]


write_reply = ReplyWriter(
    body=replies.write_body, events=write_events, frame=typed_sse_event, stream_headers=SSE
)
