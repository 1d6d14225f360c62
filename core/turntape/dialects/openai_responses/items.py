"""The items of a Responses history or reply, both ways. An item's id rides on its parts."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from turntape.dialects.openai_responses import built_ins, content
from turntape.dialects.shared.openai import custom_call
from turntape.dialects.shared.reading import (
    pick,
    read_content,
    rest,
    role_of,
    tool_call,
    unknown_message,
)
from turntape.dialects.shared.writing import arguments_text, extra_of
from turntape.jsonvalue import Json, JsonObject, as_string, as_text, objects
from turntape.model import (
    CachePoint,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Unknown,
    text_of,
)


def read_message(item: Json) -> Message:
    if not isinstance(item, dict):
        return unknown_message(item)
    call_id = item.get("call_id")
    match item.get("type") or "message":
        case "message" if "content" in item:
            return _read_message_item(item)
        case "reasoning":
            return Message("assistant", (_read_reasoning(item),))
        case "function_call":
            extra = rest(item, "type", "status", "call_id", "name", "arguments")
            call = tool_call(call_id, item.get("name"), item.get("arguments"), extra)
            return Message("assistant", (call,))
        case "custom_tool_call":
            extra = rest(item, "status", "call_id", "name", "input")
            return Message("assistant", (custom_call(call_id, item, extra),))
        case "function_call_output" | "custom_tool_call_output" as kind:
            usual = ["type"] if kind == "function_call_output" else []
            result = ToolResult(
                call_id=as_text(call_id),
                parts=read_content(item.get("output"), content.read_block),
                extra=rest(item, "status", "call_id", "output", *usual),
            )
            return Message("user", (result,))
    if part := built_ins.read_item(item):
        return Message("assistant" if isinstance(part, ToolCall) else "user", (part,))
    return Message(_role_of_unknown(item), (Unknown(item),))


def _read_message_item(item: JsonObject) -> Message:
    role, parts = role_of(item), read_content(item["content"], content.read_block)
    if role == "assistant" and (marks := pick(item, "id", "phase")):
        parts = tuple(
            replace(part, extra=marks | extra_of(part)) if isinstance(part, Text) else part
            for part in parts
        )
    return Message(role, parts)


def _read_reasoning(item: JsonObject) -> Reasoning:
    """The full reasoning where the server gives it, and otherwise its summary."""
    field = "content" if objects(item.get("content")) else "summary"
    text = "\n\n".join(as_string(each.get("text")) for each in objects(item.get(field)))
    marked = item | {"field": "content"} if field == "content" else item
    return Reasoning(text, rest(marked, "type", "status", field))


def _role_of_unknown(item: JsonObject) -> Role:
    if "role" in item:
        return role_of(item)
    is_answer = as_string(item.get("type")).endswith(("_output", "_response"))
    return "user" if is_answer and item.get("execution") != "server" else "assistant"


def write_items(message: Message) -> Iterator[Json]:
    if not message.parts and message.role != "assistant":
        yield {"role": message.role, "content": ""}
    for marks, run in groupby(message.parts, _message_marks):
        parts = tuple(run)
        if marks is None:
            yield from map(_write_item, parts)
        elif message.role == "assistant":
            yield from _write_answer(parts, marks)
        else:
            yield {"role": message.role, "content": content.write_input(parts)}


def _message_marks(part: Part) -> JsonObject | None:
    """What the parts of one message item have in common. None: the part is an item itself."""
    is_inside = content.is_content(part) or isinstance(part, CachePoint)
    return pick(extra_of(part), "id", "phase") if is_inside else None


def _write_answer(parts: tuple[Part, ...], marks: JsonObject) -> Iterator[JsonObject]:
    """Only an item with an id may have the form of a reply."""
    if "id" not in marks and all(isinstance(p, Text) and not extra_of(p, "phase") for p in parts):
        for part in parts:
            yield {"role": "assistant", "content": text_of([part]), **marks}
    else:
        blocks = [content.write_output_block(p) for p in parts if not isinstance(p, CachePoint)]
        item = {"type": "message", "role": "assistant", "status": "completed", "content": blocks}
        yield item | marks


def _write_item(part: Part) -> Json:
    if item := built_ins.write_item(part):
        return item
    match part:
        case Reasoning():
            is_full = extra_of(part).get("field") == "content"
            field, kind = ("content", "reasoning_text") if is_full else ("summary", "summary_text")
            texts = [{"type": kind, "text": part.text}] if part.text or is_full else []
            return {"type": "reasoning", "summary": [], field: texts, **extra_of(part, "field")}
        case ToolCall(extra={"type": "custom_tool_call"}):
            return {
                "call_id": part.call_id,
                "name": part.name,
                "input": part.arguments,
                **extra_of(part),
            }
        case ToolCall():
            call = {"call_id": part.call_id, "name": part.name, "arguments": arguments_text(part)}
            return {"type": "function_call", **call, **extra_of(part)}
        case ToolResult():
            result = {"call_id": part.call_id, "output": content.write_input(part.parts)}
            return {"type": "function_call_output", **result, **extra_of(part)}
    return part.raw if isinstance(part, Unknown) else None
