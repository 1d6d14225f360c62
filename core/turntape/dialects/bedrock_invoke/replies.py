"""InvokeModel replies: a family's own body, and what Bedrock adds to it."""

import base64
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turntape.dialects.base import WireReply
from turntape.dialects.bedrock_invoke.families import FAMILIES
from turntape.dialects.bedrock_invoke.requests import family_of
from turntape.dialects.shared import bedrock
from turntape.dialects.shared.reading import pick
from turntape.dialects.shared.writing import ReplyWriter, extra_of
from turntape.jsonvalue import Json, JsonObject, as_count, as_object, dump, objects
from turntape.model import Reply, Request, Usage

_METRICS = "amazon-bedrock-invocationMetrics"
_GUARDRAIL = "amazon-bedrock-guardrailAction"
_TRACE = "amazon-bedrock-trace"


def read_reply(body: Json) -> Reply:
    fields = as_object(body)
    if family := next((each for each in FAMILIES if each.is_reply(body)), None):
        return _with_additions(family.read_reply(body), [fields])
    counted = Usage(input_tokens=as_count(fields.get("inputTextTokenCount")))  # Titan's embeddings
    return _with_additions(Reply(usage=counted), [fields])


def read_stream(events: Iterable[Json]) -> Reply:
    chunks = list(events)
    families = (each for chunk in chunks for each in FAMILIES if each.is_reply(chunk))
    family = next(families, None)
    reply = family.read_stream(chunks) if family else Reply(incomplete=True)
    return _with_additions(reply, objects(chunks))


def _with_additions(reply: Reply, chunks: list[JsonObject]) -> Reply:
    added = {
        name: chunk[name]
        for chunk in chunks
        for name in (_GUARDRAIL, _TRACE, _METRICS)
        if chunk.get(name) not in (None, "NONE")
    }
    if _GUARDRAIL in added:
        extra = extra_of(reply) | pick(added, _GUARDRAIL, _TRACE)
        reply = replace(reply, stop_reason="blocked", extra=extra or None)
    return bedrock.with_metrics(reply, as_object(added.get(_METRICS)))


def _for_family(reply: Reply) -> tuple[Reply, JsonObject]:
    """The reply as the model ended it, and what a guardrail added."""
    guardrail = pick(extra_of(reply), _GUARDRAIL, _TRACE)
    return replace(reply, stop_reason="end") if guardrail else reply, guardrail


def _write_body(request: Request, reply: Reply) -> JsonObject:
    own, guardrail = _for_family(reply)
    return family_of(request).write_body(request, own) | guardrail


def _write_events(request: Request, reply: Reply) -> Iterator[JsonObject]:
    own, guardrail = _for_family(reply)
    written = map(as_object, family_of(request).write_events(request, own))
    chunks = [chunk for chunk in written if chunk and "error" not in chunk]  # Bedrock has its own
    is_whole = not (reply.error or reply.incomplete)
    if chunks:
        chunks[-1] |= guardrail | ({_METRICS: bedrock.write_metrics(reply)} if is_whole else {})
    yield from chunks
    if reply.error:
        yield bedrock.error_event(reply.error)


def _frame(chunk: Json) -> bytes:
    if error := as_object(chunk).get("error"):
        return bedrock.event_frame("error", error)
    return bedrock.event_frame("chunk", {"bytes": base64.b64encode(dump(chunk).encode()).decode()})


_write = ReplyWriter(
    body=_write_body,
    events=_write_events,
    frame=_frame,
    stream_headers=bedrock.EVENT_STREAM | {"x-amzn-bedrock-content-type": "application/json"},
    error=bedrock.write_error,
)


def write_reply(request: Request, reply: Reply) -> WireReply:
    written = _write(request, reply)
    if request.streamed:
        return written
    return replace(written, headers=written.headers | bedrock.write_header_counts(reply))
