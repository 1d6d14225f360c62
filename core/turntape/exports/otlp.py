"""Traces in OTLP's JSON encoding: one export request a line, as a collector writes and reads."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import BinaryIO

import msgspec

from turntape.display import visible
from turntape.exports.spans import Span, hex_id, spans_of
from turntape.jsonvalue import Json, JsonObject, dump
from turntape.model import Conversation
from turntape.redaction import Redactor

_LINE_BYTES = 1_000_000  # A collector's file receiver cuts lines at a mebibyte.
_KINDS = {"internal": 1, "client": 3}
_STATUS_ERROR = 2
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def write_otlp(
    conversations: Iterable[Conversation], output: BinaryIO, redactor: Redactor | None = None
) -> None:
    batch: list[msgspec.Raw] = []
    size = 0
    for conversation in conversations:
        trace = hex_id(conversation.id, 16)
        for span in spans_of(conversation, redactor.value if redactor else lambda value: value):
            encoded = visible(dump(_span(span, trace))).encode()
            if batch and size + len(encoded) > _LINE_BYTES:
                output.write(_request(batch))
                batch, size = [], 0
            batch.append(msgspec.Raw(encoded))
            size += len(encoded) + 1
    output.write(_request(batch))


def _request(spans: list[msgspec.Raw]) -> bytes:
    resource = {
        "resource": {"attributes": _attributes({"service.name": "turntape"})},
        "scopeSpans": [{"scope": {"name": "turntape"}, "spans": spans}],
    }
    return msgspec.json.encode({"resourceSpans": [resource]}) + b"\n"


def _span(span: Span, trace: str) -> JsonObject:
    return {
        "traceId": trace,
        "spanId": span.id,
        "parentSpanId": span.parent or "",
        "name": span.name,
        "kind": _KINDS[span.kind],
        "startTimeUnixNano": _nanoseconds(span.started),
        "endTimeUnixNano": _nanoseconds(span.ended),
        "attributes": _attributes(span.attributes),
        "status": {"code": _STATUS_ERROR, "message": span.failure} if span.failure else {},
    }


def _nanoseconds(moment: datetime | None) -> str:
    return str(max(((moment or _EPOCH) - _EPOCH) // timedelta(microseconds=1), 0) * 1000)


def _attributes(values: JsonObject) -> list[JsonObject]:
    return [{"key": key, "value": _value(it)} for key, it in values.items() if it is not None]


def _value(value: Json) -> JsonObject:
    match value:
        case bool():
            return {"boolValue": value}
        case int() if abs(value) < 2**63:
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case tuple():
            return {"arrayValue": {"values": [_value(each) for each in value]}}
    return {"stringValue": value if isinstance(value, str) else dump(value)}
