"""Small steps that every writer takes."""

from collections.abc import Callable, Iterable, Mapping

import msgspec

from turntape.dialects.base import WireReply, WireRequest
from turntape.dialects.shared.failures import status_for
from turntape.dialects.shared.reading import VERBATIM
from turntape.jsonvalue import Json, JsonObject, dump
from turntape.model import (
    CachePoint,
    Failure,
    Message,
    Part,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolDefinition,
    Unknown,
    Usage,
)

# The oci SDK compares these exactly, so neither may carry a charset.
JSON = {"content-type": "application/json"}
SSE = {"content-type": "text/event-stream"}


class ReplyWriter(msgspec.Struct, frozen=True, kw_only=True):
    """A dialect's ways to answer. Calling it takes the one that the request asks for."""

    body: Callable[[Request, Reply], JsonObject]
    events: Callable[[Request, Reply], Iterable[Json]]
    frame: Callable[[Json], bytes]
    stream_headers: Mapping[str, str]
    error: Callable[[int, Failure], WireReply] | None = None  # None: `body` can hold an error

    def __call__(self, request: Request, reply: Reply) -> WireReply:
        match reply:
            case Reply(parts=(Unknown(raw=raw),)) if reply.extra == VERBATIM:
                is_stream = request.streamed and isinstance(raw, list)
                return self._stream(raw) if is_stream else json_reply(raw)
        if request.streamed:
            return self._stream(self.events(request, reply))
        if reply.error and self.error:
            return self.error(status_for(reply.error), reply.error)
        return json_reply(self.body(request, reply))

    def _stream(self, events: Iterable[Json]) -> WireReply:
        chunks = tuple(map(self.frame, events))
        return WireReply(status=200, headers=dict(self.stream_headers), chunks=chunks)


def json_request(path: str, body: JsonObject, headers: Mapping[str, str] = {}) -> WireRequest:
    return WireRequest(path=path, headers={**JSON, **headers}, body=dump(body).encode())


def json_reply(body: Json, status: int = 200, headers: Mapping[str, str] = {}) -> WireReply:
    return WireReply(status=status, headers={**JSON, **headers}, chunks=(dump(body).encode(),))


def present(**fields: Json) -> JsonObject:
    """The fields that hold something. Zero and false do; None and empty containers do not."""
    return {name: value for name, value in fields.items() if value not in (None, [], (), {})}


def merged(fields: JsonObject, extra: JsonObject | None) -> JsonObject:
    """`fields`, and what `extra` adds to them at any depth."""
    result = dict(fields)
    for name, value in (extra or {}).items():
        if isinstance(value, dict) and isinstance(result.get(name), dict):
            result[name] = merged(result[name], value)
        elif result.get(name) is None:
            result[name] = value
    return result


def extra_of(holder: Part | Message | ToolDefinition | Reply, *without: str) -> JsonObject:
    extra = None if isinstance(holder, Unknown) else holder.extra
    return {name: value for name, value in (extra or {}).items() if name not in without}


def turn_taking_message(message: Message, content: list[Json]) -> JsonObject:
    """The user says a system message in the history, unless `extra` has its role."""
    role = "assistant" if message.role == "assistant" else "user"
    return {"role": role, "content": content, **extra_of(message)}


def write_content(parts: Iterable[Part], write_block: Callable[[Part], Json]) -> list[Json]:
    """Blocks, with each cache point as the `cache_control` of the block before it."""
    blocks: list[Json] = []
    for part in parts:
        if not isinstance(part, CachePoint):
            blocks.append(write_block(part))
        elif blocks and isinstance(blocks[-1], dict):
            blocks[-1] = {**blocks[-1], "cache_control": {"type": "ephemeral", **extra_of(part)}}
    return blocks


def plain_text(parts: tuple[Part, ...]) -> str | None:
    """The content as one string, where that loses nothing."""
    match parts:
        case ():
            return ""
        case (Text(text=text, extra=None),):
            return text
    return None


def written_tools(
    request: Request, write_function: Callable[[ToolDefinition], JsonObject]
) -> list[JsonObject]:
    """The tools. A built-in one of another provider has lost its entry, and is left out."""
    entries = [tool.extra if tool.built_in else write_function(tool) for tool in request.tools]
    return [entry for entry in entries if entry]


def required_schema(tool: ToolDefinition) -> JsonObject:
    return {"type": "object", "properties": {}} if tool.input_schema is None else tool.input_schema


def arguments_text(call: ToolCall) -> str:
    return str(call.arguments) if call.malformed else dump(call.arguments)


def arguments_object(call: ToolCall) -> JsonObject:
    """The arguments for a request, where nothing but an object is accepted."""
    return call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}


def uncached_tokens(usage: Usage) -> int:
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    return max((usage.input_tokens or 0) - cached, 0)


def total_tokens(usage: Usage) -> int:
    return (usage.input_tokens or 0) + (usage.output_tokens or 0)
