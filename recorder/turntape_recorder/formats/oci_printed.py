"""Objects as `print()` shows them in the oci SDK: the wire format, with snake_case names."""

import re

from turntape.jsonvalue import Json, JsonObject

_MARKS = ("required_actions", "performed_actions", "user_message", "guardrail_result")
_USERS_OWN = {"tool_parameters", "model_params", "invocation_details", "metadata", "result"}
_BREAK = re.compile(r"_([a-z])")


def is_printed(body: JsonObject) -> bool:
    return not body.keys().isdisjoint(_MARKS)


def as_sent(value: Json) -> Json:
    if isinstance(value, list):
        return [as_sent(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _BREAK.sub(lambda at: at[1].upper(), name): item if name in _USERS_OWN else as_sent(item)
        for name, item in value.items()
        if item is not None
    }
