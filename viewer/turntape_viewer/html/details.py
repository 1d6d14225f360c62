"""The whole text behind a row or an item, for the reader who unfolds it."""

import msgspec

from turntape.analysis.growth import Item
from turntape.display import visible
from turntape.jsonvalue import Json, dump, parse
from turntape.model import (
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    ToolExchange,
    ToolResult,
    Unknown,
)
from turntape.phrases import part_line
from turntape_viewer.text.sequence import Row

_LONGEST_CHARACTERS = 200_000


def detail_of(row: Row) -> str | None:
    """None where the row already says it all."""
    match row.subject:
        case ToolExchange() as exchange if row.kind == "call":
            text = "" if exchange.arguments is None else _indented(exchange.arguments)
        case ToolExchange() as exchange:
            text = _readable(exchange.result or "")
        case Message(parts=parts):
            text = "\n\n".join(filter(None, (_whole(p) for p in parts if _belongs(p, row))))
        case ToolCall() | ToolResult() as part:
            text = _whole(part)
        case None if row.rule:
            text = f"{row.rule.why}\nFix: {row.rule.fix}"
        case _:
            return None
    return _shown(text, row.text)


def item_detail(item: Item) -> str | None:
    match item.source:
        case ToolDefinition() as tool:
            return _shown(_indented(msgspec.to_builtins(tool)), item.label)
        case Text() as part if item.kind == "system":  # The sequence has the other parts.
            return _shown(_whole(part), item.label)
    return None


def _belongs(part: Part, row: Row) -> bool:
    """Calls, results and a final answer have rows of their own."""
    if isinstance(part, Text):
        return not row.quiet
    return not isinstance(part, ToolCall | ToolResult) and row.kind != "answer"


def _whole(part: Part) -> str:
    match part:
        case Text(text) | Reasoning(text):
            return _readable(text)
        case ToolCall(arguments=value) | Unknown(raw=value):
            return _indented(value)
        case ToolResult(parts=parts):
            return "\n".join(map(_whole, parts))
    return part_line(part)


def _readable(text: str) -> str:
    value = parse(text)
    return _indented(value) if isinstance(value, dict | list) else text


def _indented(value: Json) -> str:
    return msgspec.json.format(dump(value), indent=2)


def _shown(text: str, summary: str) -> str | None:
    if text.strip() in ("", summary):
        return None
    left_out = len(text) - _LONGEST_CHARACTERS
    ending = f"\n… and {left_out:,} more characters" if left_out > 0 else ""
    return visible(text[:_LONGEST_CHARACTERS]) + ending
