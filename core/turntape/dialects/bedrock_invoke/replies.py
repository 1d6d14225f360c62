"""InvokeModel replies: a family's own body, and what Bedrock adds to it."""

import base64
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turntape.dialects.base import WireReply
from turntape.dialects.bedrock_invoke.families import FAMILIES
from turntape.dialects.bedrock_invoke.requests import family_of
from turntape.dialects.shared import bedrock
from turntape.dialects.shared.reading import objects
from turntape.dialects.shared.writing import ReplyWriter
from turntape.jsonvalue import Json, JsonObject, as_count, as_object, dump
from turntape.model import Reply, Request, Usage

_METRICS = "amazon-bedrock-invocationMetrics"
_GUARDRAIL = "amazon-bedrock-guardrailAction"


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
    return _with_additions(
        family.read_stream(chunks) if family else Reply(incomplete=True), objects(chunks)
    )


def _with_additions(reply: Reply, chunks: list[JsonObject]) -> Reply:
    if any(chunk.get(_GUARDRAIL) == "INTERVENED" for chunk in chunks):
        reply = replace(reply, stop_reason="blocked")
    metrics = next((chunk[_METRICS] for chunk in reversed(chunks) if _METRICS in chunk), None)
    return bedrock.with_metrics(reply, as_object(metrics)) if metrics else reply


def _for_family(reply: Reply) -> tuple[Reply, JsonObject]:
    """The reply as the family is to write it, and Bedrock's mark of a guardrail."""
    if reply.stop_reason == "blocked":
        return replace(reply, stop_reason="end"), {_GUARDRAIL: "INTERVENED"}
    return reply, {}


def _write_body(request: Request, reply: Reply) -> JsonObject:
    own, guardrail = _for_family(reply)
    return family_of(request).write_body(request, own) | guardrail


def _write_events(request: Request, reply: Reply) -> Iterator[JsonObject]:
    own, guardrail = _for_family(reply)
    chunks = [
        chunk
        for chunk in objects(list(family_of(request).write_events(request, own)))
        if "error" not in chunk
    ]
    if chunks and not (reply.error or reply.incomplete):
        chunks[-1] |= {_METRICS: bedrock.write_metrics(reply)}
    yield from (chunk | guardrail for chunk in chunks)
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
