"""Tools that OpenAI defines and the client runs. Each has item types of its own, and no name."""

from turntape.dialects.shared.reading import rest
from turntape.dialects.shared.writing import extra_of
from turntape.jsonvalue import JsonObject, as_string, as_text, dig, dump, parse
from turntape.model import Part, Text, ToolCall, ToolResult

# The type of each call and result, and the field that has its arguments or its outcome.
_CALLS = {
    "apply_patch_call": "operation",
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
    "tool_search_call": "arguments",
}
_RESULTS = {
    "apply_patch_call_output": "output",
    "computer_call_output": "output",
    "local_shell_call_output": "output",
    "shell_call_output": "output",
    "tool_search_output": "tools",
}


def read_item(item: JsonObject) -> ToolCall | ToolResult | None:
    """None for any other item, and for a call that the server ran itself."""
    kind, call_id = as_string(item.get("type")), as_text(item.get("call_id"))
    field = _CALLS.get(kind) or _RESULTS.get(kind) or ""
    is_hosted = as_string(dig(item, "environment", "type")).startswith("container")
    if (
        not (field and call_id)
        or field not in item
        or is_hosted
        or item.get("execution") == "server"
    ):
        return None
    value, extra = item[field], rest(item, "call_id", field)
    if kind in _CALLS:
        name = kind.removesuffix("_call")
        return ToolCall(call_id=call_id, name=name, arguments=value, extra=extra)
    structured = not isinstance(value, str)
    text = Text(dump(value) if structured else value)
    return ToolResult(call_id=call_id, parts=(text,), structured=structured, extra=extra)


def write_item(part: Part) -> JsonObject | None:
    kind = as_string(extra_of(part).get("type"))
    if isinstance(part, ToolCall) and kind in _CALLS:
        return {"call_id": part.call_id, _CALLS[kind]: part.arguments, **extra_of(part)}
    if isinstance(part, ToolResult) and kind in _RESULTS:
        value = parse(part.text) if part.structured else part.text
        return {"call_id": part.call_id, _RESULTS[kind]: value, **extra_of(part)}
    return None
