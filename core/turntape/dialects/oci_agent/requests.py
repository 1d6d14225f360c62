"""Agent chat requests, both ways: a question, or the results of the actions that were required."""

from urllib.parse import quote

from turntape.dialects.base import Route, WireRequest
from turntape.dialects.shared.reading import camel, rest
from turntape.dialects.shared.writing import extra_of, json_request, merged, present
from turntape.jsonvalue import Json, JsonObject, as_list, as_string, as_text, dump
from turntape.model import Message, Part, Request, Settings, Text, ToolResult, Unknown

_FUNCTION = "FUNCTION_CALLING_PERFORMED_ACTION"
_APPROVAL = "HUMAN_APPROVAL_PERFORMED_ACTION"
_NO_QUESTION = "null"  # what Oracle's own agent kit sends beside results
_READ = ("userMessage", "performedActions", "sessionId", "shouldStream")


def read_request(route: Route, body: JsonObject) -> Request:
    """Beside results `userMessage` only repeats the question, so it starts no turn."""
    fields = camel(body)
    question = as_text(fields.get("userMessage"))
    results = tuple(map(_read_action, as_list(fields.get("performedActions"))))
    parts = results or ((Text(question),) if question else ())
    return Request(
        model=route.model,
        messages=(Message("user", parts),) if parts else (),
        settings=Settings(extra=rest(fields, *_READ)),
        streamed=fields.get("shouldStream") is True,
        session_id=as_text(fields.get("sessionId")),
    )


def _read_action(raw: Json) -> Part:
    action = camel(raw)
    if "actionId" not in action:
        return Unknown(raw)
    is_approval = action.get("performedActionType") == _APPROVAL
    output = action.get("chosenOption" if is_approval else "functionCallOutput")
    text = as_string(output) if isinstance(output, str | None) else dump(output)
    return ToolResult(
        call_id=as_text(action["actionId"]),
        parts=(Text(text),) if text else (),
        extra={"performedActionType": _APPROVAL} if is_approval else None,
    )


def write_request(request: Request) -> WireRequest:
    """Only what is new is sent: the session has the rest."""
    results = [result for message in request.new_messages for result in message.tool_results]
    asked = request.messages if results else request.new_messages
    questions = [message.text for message in asked if message.role == "user" and message.text]
    question = (questions[-1] if questions else _NO_QUESTION) if results else "\n".join(questions)
    body = present(
        userMessage=question,
        shouldStream=request.streamed,
        sessionId=request.session_id,
        performedActions=[_write_action(result) for result in results],
    )
    path = f"/20240531/agentEndpoints/{quote(request.model or '', safe='')}/actions/chat"
    return json_request(path, merged(body, request.settings.extra))


def _write_action(result: ToolResult) -> JsonObject:
    kind = extra_of(result).get("performedActionType", _FUNCTION)
    field = "chosenOption" if kind == _APPROVAL else "functionCallOutput"
    return {"performedActionType": kind, "actionId": result.call_id, field: result.text}
