"""Whole Converse replies, both ways. A log holds a streamed reply in this form too."""

from turntape.dialects.bedrock_converse.blocks import read_block, write_block
from turntape.dialects.shared.call_ids import reply_parts
from turntape.dialects.shared.reading import pick, read_content, usage_with_cache_apart
from turntape.dialects.shared.stop_reasons import StopReasons
from turntape.dialects.shared.writing import extra_of, present, total_tokens, uncached_tokens
from turntape.jsonvalue import Json, JsonObject, as_count, as_number, as_object, dig
from turntape.model import Reply, Request, Unknown, Usage

STOP_REASONS = StopReasons(
    "stopReason",
    {
        "end_turn": "end",
        "tool_use": "tool_use",
        "max_tokens": "max_tokens",
        "model_context_window_exceeded": "max_tokens",
        "stop_sequence": "stop_sequence",
        "guardrail_intervened": "blocked",
        "content_filtered": "blocked",
    },
)


def read_reply(body: Json) -> Reply:
    fields = as_object(body)
    output = fields.get("output")
    content = dig(output, "message", "content")
    is_unknown = content is None and output
    parts = (Unknown(output),) if is_unknown else read_content(content, read_block)
    stop_reason, extra = STOP_REASONS.read(fields.get("stopReason"), parts)
    return Reply(
        parts=parts,
        stop_reason=stop_reason,
        usage=_read_usage(as_object(fields.get("usage"))),
        latency_ms=as_number(dig(fields, "metrics", "latencyMs")),
        extra=extra | pick(fields, "trace", "additionalModelResponseFields") or None,
    )


def _read_usage(usage: JsonObject) -> Usage:
    return usage_with_cache_apart(
        as_count(usage.get("inputTokens")),
        as_count(usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount"))),
        as_count(usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount"))),
        as_count(usage.get("outputTokens")),
    )


def write_body(request: Request, reply: Reply) -> JsonObject:
    content = [write_block(part) for part in reply_parts(request, reply)]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": STOP_REASONS.write(reply) or "end_turn",
        **write_metadata(reply),
        **extra_of(reply),
    }


def write_metadata(reply: Reply) -> JsonObject:
    usage = reply.usage
    counts = present(
        inputTokens=uncached_tokens(usage),
        outputTokens=usage.output_tokens or 0,
        totalTokens=total_tokens(usage),
        cacheReadInputTokens=usage.cache_read_tokens,
        cacheWriteInputTokens=usage.cache_write_tokens,
    )
    return {"usage": counts, "metrics": present(latencyMs=as_count(reply.latency_ms))}
