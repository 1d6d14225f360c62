"""Whole chat replies, both ways. The first choice is the reply, and `extra` keeps any others."""

from turntape.dialects.openai_chat.content import REFUSAL
from turntape.dialects.openai_chat.messages import read_message, write_message
from turntape.dialects.shared import openai, operations
from turntape.dialects.shared.call_ids import reply_parts
from turntape.dialects.shared.failures import failure_in
from turntape.dialects.shared.reading import join_text, pick
from turntape.dialects.shared.stop_reasons import StopReasons
from turntape.dialects.shared.writing import extra_of, present
from turntape.jsonvalue import Json, JsonObject, as_list, as_object, dig, dump, objects
from turntape.model import Message, Reply, Request

STOP_REASONS = StopReasons(
    "finish_reason",
    {
        "stop": "end",
        "tool_calls": "tool_use",
        "function_call": "tool_use",
        "length": "max_tokens",
        "model_length": "max_tokens",
        "content_filter": "blocked",
    },
)
SOURCES = ("citations", "search_results")  # of servers that search the web


def read_reply(body: Json) -> Reply:
    fields = as_object(body)
    choice, *others = objects(fields.get("choices")) or [{}]
    message = as_object(choice.get("message")) or {"content": choice.get("text")}
    if isinstance(content := message.get("content"), dict):  # Cloudflare parses JSON output.
        message = message | {"content": dump(content)}
    parts = join_text(read_message(message | {"role": "assistant"}).parts)
    word = choice.get("finish_reason") or choice.get("stop_reason")
    stop_reason, extra = STOP_REASONS.read(word, parts)
    if stop_reason and any(extra_of(part) == REFUSAL for part in parts):
        stop_reason, extra = "blocked", {"finish_reason": word}
    extra |= pick(fields, *SOURCES) | pick(choice, "logprobs") | present(other_choices=others)
    return Reply(
        parts=parts,
        stop_reason=stop_reason,
        usage=openai.read_usage(fields.get("usage") or dig(fields, "x_groq", "usage")),
        error=failure_in(choice),
        extra=extra or None,
    )


def write_body(request: Request, reply: Reply) -> JsonObject:
    extra = extra_of(reply)
    choice = {"index": 0, "finish_reason": STOP_REASONS.write(reply), **pick(extra, "logprobs")}
    if operations.operation_of(request):
        kind, choice["text"] = "text_completion", reply.text
    else:
        message = Message("assistant", join_text(reply_parts(request, reply)))
        kind, choice["message"] = "chat.completion", write_message(message)
    return {
        "id": "chatcmpl-turntape",
        "object": kind,
        "created": 1,
        "model": request.model or "",
        "choices": [choice, *as_list(extra.get("other_choices"))],
        **present(usage=openai.write_usage(reply.usage, "prompt_tokens", "completion_tokens")),
        **pick(extra, *SOURCES),
        **(openai.error_body(reply.error) if reply.error else {}),
    }
