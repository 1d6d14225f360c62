"""What an entry inherits. The reader and the writer share these rules, so they cannot drift."""

import msgspec
from msgspec.structs import replace

from turntape.model import Message, Reply, Request, StopReason
from turntape.tape.document import CachePlace


class State(msgspec.Struct, frozen=True, kw_only=True):
    """An entry with nothing left out. Cache points are lifted out of its messages."""

    api: str | None = None
    region: str | None = None
    request: Request = Request()
    cache_points: list[CachePlace] = []
    turn: int = 0
    answer: Reply = Reply()

    def continued(self) -> "State":
        """Where a child starts: from this request and its reply."""
        echo = (self.answer.message,) if self.answer.parts else ()
        messages = self.request.messages + echo
        return replace(self, request=replace(self.request, messages=messages))

    def history_for(self, request: Request) -> tuple[Message, ...]:
        kept_by_server = request.previous_reply_id or request.session_id
        return () if kept_by_server else self.request.messages

    def turn_of(self, request: Request, *, is_retry: bool) -> int:
        goes_on = is_retry or any(message.tool_results for message in request.new_messages)
        return max(1, self.turn if goes_on else self.turn + 1)


def usual_stop_reason(reply: Reply) -> StopReason | None:
    if reply.error or reply.incomplete:
        return None
    return "tool_use" if reply.tool_calls else "end"
