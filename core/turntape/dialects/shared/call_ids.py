"""Make the tool calls of any history acceptable to the API that it is sent to."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable

from msgspec.structs import replace

from turntape.model import Message, Part, Reply, Request, ToolCall, ToolResult

ANY_ID = re.compile(r".+")


def with_call_ids(messages: Iterable[Message], valid: re.Pattern[str] = ANY_ID) -> list[Message]:
    """Give each call an id that is `valid`, and each result the id of its call."""
    ids = _CallIds(valid)
    return [replace(message, parts=tuple(map(ids.assign, message.parts))) for message in messages]


def reply_parts(request: Request, reply: Reply) -> tuple[Part, ...]:
    """The reply's parts, with an id for each call that the history has not used."""
    if all(call.call_id for call in reply.tool_calls):
        return reply.parts
    return with_call_ids([*request.messages, reply.message])[-1].parts


class _CallIds:
    def __init__(self, valid: re.Pattern[str]) -> None:
        self._valid = valid
        self._calls = 0
        # The ids of unanswered calls, by recorded id or, where there was none, by name.
        self._waiting: defaultdict[str | None, deque[str]] = defaultdict(deque)

    def assign(self, part: Part) -> Part:
        if isinstance(part, ToolCall):
            return replace(part, call_id=self._id_for_call(part))
        if isinstance(part, ToolResult):
            waiting = self._waiting[part.call_id] or self._waiting[part.name]
            return replace(part, call_id=waiting.popleft() if waiting else part.call_id or "call")
        return part

    def _id_for_call(self, call: ToolCall) -> str:
        call_id = call.call_id or ""
        self._calls += 1
        if not self._valid.fullmatch(call_id) or self._waiting[call_id]:
            call_id = f"call{self._calls:05}"  # nine letters and digits suit every API
        self._waiting[call.call_id or call.name].append(call_id)
        return call_id
