"""Interactions of a VCR.py cassette, in each of the shapes that serializers have given them."""

import itertools

import msgspec

from turntape.jsonvalue import Json, JsonObject, as_count, as_list, as_object, as_text
from turntape.model import Capture, Origin
from turntape_recorder.formats.http import headers_of, moment_of, with_plain_bodies
from turntape_recorder.formats.json_objects import Fields


def interactions(document: Json) -> list[Json]:
    document = as_object(document)
    pairs = itertools.zip_longest(*(as_list(document.get(k)) for k in ("requests", "responses")))
    return as_list(document.get("interactions")) or [
        {"request": request, "response": response} for request, response in pairs
    ]


def is_interaction(fields: Fields) -> bool:
    return "uri" in as_object(fields.get("request"))


def read_interaction(interaction: Json, origin: Origin) -> Capture:
    """Raises ValueError if it has no request."""
    request = as_object(as_object(interaction).get("request"))
    response = as_object(as_object(interaction).get("response"))
    if (url := as_text(request.get("uri"))) is None:
        raise ValueError("it has no request with a `uri`")
    request_headers = headers_of(as_object(request.get("headers")).items())
    response_headers = headers_of(as_object(response.get("headers")).items())
    capture = Capture(
        kind="file",
        origin=origin,
        method=(as_text(request.get("method")) or "POST").upper(),
        url=url.partition("#")[0],
        request_headers=request_headers,
        request_body=_body(request),
        status=_status(response),
        response_headers=response_headers,
        response_body=_body(response),
        started=moment_of(response_headers.get("date")),
        broken=None if response else "no response",
    )
    return with_plain_bodies(capture)


def _status(response: JsonObject) -> int | None:
    status = response.get("status", response.get("status_code"))
    code = status.get("code") if isinstance(status, dict) else status
    return as_count(int(code) if isinstance(code, str) else code)


def _body(message: JsonObject) -> bytes | None:
    if "parsed_body" in message:
        return msgspec.json.encode(message["parsed_body"])
    body = message.get("body", message.get("content"))
    if isinstance(body, dict) and "string" in body:
        body = body["string"]
    if body is None or isinstance(body, bytes):
        return body
    return body.encode() if isinstance(body, str) else msgspec.json.encode(body)
