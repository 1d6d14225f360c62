"""Whole Messages replies and errors, both ways."""

from turntape.dialects.anthropic_messages.blocks import read_block, write_block
from turntape.dialects.base import WireReply
from turntape.dialects.shared.call_ids import reply_parts
from turntape.dialects.shared.reading import pick, read_content, usage_with_cache_apart
from turntape.dialects.shared.stop_reasons import StopReasons
from turntape.dialects.shared.writing import (
    extra_of,
    json_reply,
    present,
    uncached_tokens,
    write_content,
)
from turntape.jsonvalue import Json, JsonObject, as_count, as_object
from turntape.model import Failure, Reply, Request

STOP_REASONS = StopReasons(
    "stop_reason",
    {
        "end_turn": "end",
        "tool_use": "tool_use",
        "max_tokens": "max_tokens",
        "model_context_window_exceeded": "max_tokens",
        "stop_sequence": "stop_sequence",
        "refusal": "blocked",
    },
)
ENDING = ("stop_sequence", "stop_details", "container")  # kept in `extra`


def read_reply(body: Json) -> Reply:
    fields = as_object(body)
    usage = as_object(fields.get("usage"))
    parts = read_content(fields.get("content"), read_block)
    stop_reason, extra = STOP_REASONS.read(fields.get("stop_reason"), parts)
    return Reply(
        parts=parts,
        stop_reason=stop_reason,
        usage=usage_with_cache_apart(
            as_count(usage.get("input_tokens")),
            as_count(usage.get("cache_read_input_tokens")),
            as_count(usage.get("cache_creation_input_tokens")),
            as_count(usage.get("output_tokens")),
        ),
        extra=extra | pick(fields, *ENDING) or None,
    )


def write_body(request: Request, reply: Reply) -> JsonObject:
    usage = reply.usage
    return {
        "id": "msg_turntape",
        "type": "message",
        "role": "assistant",
        "model": request.model or "",
        "content": write_content(reply_parts(request, reply), write_block),
        "stop_reason": STOP_REASONS.write(reply),
        "stop_sequence": None,
        "usage": present(
            input_tokens=uncached_tokens(usage),
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens or 0,
        ),
        **pick(extra_of(reply), *ENDING),
    }


def error_body(failure: Failure) -> JsonObject:
    return {"type": "error", "error": {"type": failure.code, "message": failure.message or ""}}


def write_error(status: int, failure: Failure) -> WireReply:
    return json_reply(error_body(failure), status)
