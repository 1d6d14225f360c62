"""Meet the demands on a request's shape that one API makes and the recorded one may not have."""

from itertools import groupby

from msgspec.structs import replace

from turntape.model import Message, Request, Text, ToolDefinition

_OPENING = Message("user", (Text("Hello."),))


def fitted(request: Request, api: str) -> Request:
    if not request.tools:  # A choice among no tools is refused.
        request = replace(request, settings=replace(request.settings, tool_choice=None))
    if api != "bedrock-converse":
        return request
    return replace(
        request,
        messages=_taking_turns(request.messages),
        tools=request.tools or _tools_called_in(request.messages),
    )


def _taking_turns(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """The user speaks first, and neither side twice in a row."""
    runs = groupby(
        (message for message in messages if message.parts),
        lambda message: (message.role == "assistant", message.extra),
    )
    joined = tuple(
        Message(
            "assistant" if is_models else "user",
            tuple(part for message in run for part in message.parts),
            extra,
        )
        for (is_models, extra), run in runs
    )
    return (_OPENING, *joined) if joined and joined[0].role == "assistant" else joined


def _tools_called_in(messages: tuple[Message, ...]) -> tuple[ToolDefinition, ...]:
    """A history with tool calls is refused unless the request defines tools."""
    names = dict.fromkeys(call.name for message in messages for call in message.tool_calls)
    return tuple(ToolDefinition(name=name) for name in names)
