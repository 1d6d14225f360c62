"""Whole Responses replies, both ways."""

from msgspec.structs import replace

from turntape.dialects.openai_responses.items import read_message, write_items
from turntape.dialects.shared import openai
from turntape.dialects.shared.call_ids import reply_parts
from turntape.dialects.shared.failures import failure_in
from turntape.dialects.shared.stop_reasons import StopReasons
from turntape.dialects.shared.writing import extra_of
from turntape.jsonvalue import Json, JsonObject, as_list, as_object, as_string, as_text, dig
from turntape.model import Message, Part, Reply, Request, Text

# A response's status or, where that is "incomplete", its reason.
STOP_REASONS = StopReasons(
    "status",
    {
        "completed": "end",
        "complete": "end",
        "max_output_tokens": "max_tokens",
        "content_filter": "blocked",
    },
)
_UNFINISHED = ("queued", "in_progress", "failed")


def read_reply(body: Json) -> Reply:
    fields = as_object(body)
    messages = map(read_message, as_list(fields.get("output")))
    parts = tuple(part for message in messages for part in message.parts)
    status = as_string(fields.get("status"))
    word = None if status in _UNFINISHED else dig(body, "incomplete_details", "reason") or status
    stop_reason, extra = STOP_REASONS.read(word, parts)
    if stop_reason == "end" and any(extra_of(part).get("type") == "refusal" for part in parts):
        stop_reason, extra = "blocked", {"status": word}
    return Reply(
        parts=parts,
        stop_reason=stop_reason,
        usage=openai.read_usage(fields.get("usage")),
        error=failure_in(fields),
        incomplete=status in ("queued", "in_progress"),
        id=as_text(fields.get("id")),
        extra=extra or None,
    )


def write_body(request: Request, reply: Reply) -> JsonObject:
    parts = tuple(_with_item_id(part) for part in reply_parts(request, reply))
    usage = openai.write_usage(reply.usage, "input_tokens", "output_tokens")
    return {
        "id": reply.id or "resp_turntape",
        "object": "response",
        "created_at": 1,
        "model": request.model or "",
        "output": list(write_items(Message("assistant", parts))),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage and {"input_tokens_details": {}, "output_tokens_details": {}, **usage},
        **_write_ending(reply),
    }


def _with_item_id(part: Part) -> Part:
    if isinstance(part, Text):
        return replace(part, extra={"id": "msg_turntape", **extra_of(part)})
    return part


def _write_ending(reply: Reply) -> JsonObject:
    if reply.error:
        error = {"code": reply.error.code, "message": reply.error.message or ""}
        return {"status": "failed", "error": error}
    word = STOP_REASONS.write(reply) or "in_progress"
    if word in ("completed", "complete", "in_progress", "cancelled", "incomplete"):
        return {"status": word}
    return {"status": "incomplete", "incomplete_details": {"reason": word}}
