"""InvokeModel requests. The body's shape tells the family; the model id does when it cannot."""

from msgspec.structs import replace

from turntape.dialects import anthropic_messages, bedrock_converse, openai_chat
from turntape.dialects.base import Route, WireRequest
from turntape.dialects.bedrock_invoke.families import FAMILIES, family_of_model
from turntape.dialects.bedrock_invoke.family import Family
from turntape.dialects.shared import bedrock
from turntape.dialects.shared.reading import rest
from turntape.dialects.shared.writing import json_request
from turntape.jsonvalue import Json, JsonObject, as_object, as_text, dig, objects
from turntape.model import Message, Request

_FAMILY = "family"  # in `extra`, when the model id does not tell it
_CHAT_BLOCKS = ("image_url", "input_audio", "file")


def read_message(item: Json) -> Message:
    fields = as_object(item)
    blocks = objects(fields.get("content"))
    if bedrock_converse.is_own_block(dig(blocks, 0)):
        return bedrock_converse.read_message(item)
    if fields.keys() - {"role", "content"} or any(b.get("type") in _CHAT_BLOCKS for b in blocks):
        return openai_chat.read_message(item)
    return anthropic_messages.read_message(item)


def read_request(route: Route, body: JsonObject) -> Request:
    expected = family_of_model(route.model)
    family = _family_of_body(body, expected)
    request = family.read_request(route, body)
    request = replace(
        request, model=route.model or as_text(body.get("model")), streamed=route.streamed
    )
    if family is expected:
        return request
    return _with_extra(request, {**(request.settings.extra or {}), _FAMILY: family.name})


def _family_of_body(body: JsonObject, expected: Family) -> Family:
    takes_prompt = [each for each in FAMILIES if isinstance(body.get(each.prompt_field or ""), str)]
    possible = takes_prompt or [each for each in FAMILIES if not each.prompt_field]
    fallback = expected if expected in possible else possible[-1]
    return next((family for family in possible if family.is_request(body)), fallback)


def family_of(request: Request) -> Family:
    name = dig(request.settings.extra, _FAMILY)
    return next((each for each in FAMILIES if each.name == name), family_of_model(request.model))


def write_request(request: Request) -> WireRequest:
    bare = _with_extra(request, rest(request.settings.extra or {}, _FAMILY))
    operation = "invoke-with-response-stream" if request.streamed else "invoke"
    body = family_of(request).write_request(bare)
    return json_request(bedrock.write_path(request, operation), body)


def _with_extra(request: Request, extra: JsonObject | None) -> Request:
    return replace(request, settings=replace(request.settings, extra=extra))
