"""Messages stream events, both ways."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turntape.dialects.anthropic_messages import replies
from turntape.dialects.framing import typed_sse_event
from turntape.dialects.shared.reading import rest
from turntape.dialects.shared.streams import Blocks, Growing
from turntape.dialects.shared.writing import SSE, ReplyWriter, arguments_text
from turntape.jsonvalue import Json, JsonObject, as_list, as_object, dump, objects, parse
from turntape.model import Reply, Request, Usage


def read_stream(events: Iterable[Json]) -> Reply:
    blocks = Blocks(Growing)
    body: JsonObject = {}
    usage: JsonObject = {}
    content: list[Json] = []
    has_ended = False
    for event in map(as_object, events):
        match event.get("type"):
            case "content_block_delta":
                _add_delta(blocks.at(event.get("index")), as_object(event.get("delta")))
            case "content_block_start":
                blocks.start(event.get("index")).begin(as_object(event.get("content_block")))
            case "message_start":
                body = dict(as_object(event.get("message")))
                content = as_list(body.get("content"))
                # Its output count is only a first figure.
                usage = rest(as_object(body.get("usage")), "output_tokens") or {}
            case "message_delta":
                body |= as_object(event.get("delta"))
                usage |= rest(as_object(event.get("usage"))) or {}
            case "message_stop":
                has_ended = True
    content = content + [_whole_block(block.whole()) for block in blocks.all]
    reply = replies.read_reply(body | {"content": content, "usage": usage})
    return replace(reply, incomplete=not has_ended)


def _add_delta(block: Growing, delta: JsonObject) -> None:
    for name, fragment in delta.items():
        if name == "citation":
            block.add("citations", [fragment])
        elif name != "type":
            block.add(name, fragment)


def _whole_block(block: JsonObject) -> JsonObject:
    if isinstance(text := block.pop("partial_json", None), str):
        block["input"] = text if block.get("type") == "tool_use" else parse(text) or {}
    return {"type": "text", **block} if "text" in block else block


def write_events(request: Request, reply: Reply) -> Iterator[JsonObject]:
    if reply.parts or reply.usage != Usage() or not (reply.error or reply.incomplete):
        yield from _message_events(request, reply)
    if reply.error:
        yield replies.error_body(reply.error)
    elif not reply.incomplete:
        yield {"type": "message_stop"}


def _message_events(request: Request, reply: Reply) -> Iterator[JsonObject]:
    body = replies.write_body(request, reply)
    ending = {name: body.pop(name) for name in ("stop_reason", *replies.ENDING) if name in body}
    start: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None}
    usage = body["usage"]
    yield {
        "type": "message_start",
        "message": body | start | {"usage": usage | {"output_tokens": 0}},
    }
    arguments = map(arguments_text, reply.tool_calls)
    for index, block in enumerate(objects(body["content"])):
        first, deltas = _split(block, arguments)
        yield {"type": "content_block_start", "index": index, "content_block": first}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if ending["stop_reason"]:
        yield {"type": "message_delta", "delta": ending, "usage": usage}


def _split(block: JsonObject, arguments: Iterator[str]) -> tuple[JsonObject, list[JsonObject]]:
    """A block's start and its deltas."""
    match block:
        case {"type": "text", "text": text}:
            cited = [
                {"type": "citations_delta", "citation": each}
                for each in as_list(block.get("citations"))
            ]
            first: JsonObject = block | {"text": ""} | ({"citations": []} if cited else {})
            return first, [*cited, {"type": "text_delta", "text": text}]
        case {"type": "thinking", "thinking": text, "signature": signature}:
            return block | {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": text},
                {"type": "signature_delta", "signature": signature},
            ]
        case {"type": kind, "input": value}:
            text = next(arguments, dump(value)) if kind == "tool_use" else dump(value)
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": text}]
    return block, []


write_reply = ReplyWriter(
    body=replies.write_body,
    events=write_events,
    frame=typed_sse_event,
    stream_headers=SSE,
    error=replies.write_error,
)
