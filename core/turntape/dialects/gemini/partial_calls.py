"""Vertex AI can stream a call's arguments, as values that each name their place."""

import re

from turntape.dialects.shared.reading import camel, rest
from turntape.jsonvalue import Json, JsonObject, as_object, as_string, objects

_STEP = re.compile(r"""\[(\d{1,9})\]|\[['"](.*?)['"]\]|\.([^.\[]+)""")
_VALUES = ("stringValue", "numberValue", "boolValue")
_DEEPEST = 100


def with_whole_calls(parts: list[Json]) -> list[Json]:
    """A call starts with its name. Its other fragments repeat its id, or have none."""
    whole: list[Json] = []
    values: dict[str, list[JsonObject]] = {}  # by call id; under "", those of the latest call
    calls: list[tuple[JsonObject, list[JsonObject]]] = []
    for part in parts:
        fields = camel(part)
        call = camel(fields.get("functionCall"))
        call_id, arrived = as_string(call.get("id")), objects(call.get("partialArgs"))
        if call.get("name") and (arrived or call.get("willContinue")):
            started = rest(call, "partialArgs", "willContinue") or {}
            values[call_id] = values[""] = arrived
            calls.append((started, arrived))
            whole.append(fields | {"functionCall": started})
        elif "functionCall" in fields and not call.get("name") and call_id in values:
            values[call_id] += arrived
        else:
            whole.append(part)
    for started, arrived in calls:
        started["args"] = _arguments(arrived) or started.get("args")
    return whole


def _arguments(fragments: list[JsonObject]) -> JsonObject:
    by_path: dict[str, list[Json]] = {}
    for fragment in map(camel, fragments):
        value = next((fragment[name] for name in _VALUES if name in fragment), None)
        by_path.setdefault(as_string(fragment.get("jsonPath")), []).append(value)
    root: JsonObject = {}
    for path, values in by_path.items():
        texts = [value for value in values if isinstance(value, str)]
        steps = [int(i) if i else quoted or name for i, quoted, name in _STEP.findall(path)]
        _put(root, ["args", *steps[:_DEEPEST]], "".join(texts) if texts else values[-1])
    return as_object(root.get("args"))


def _put(holder: Json, steps: list[str | int], value: Json) -> Json:
    """`holder` with the value at that place. A list's items come in order."""
    if not steps:
        return value
    step, *deeper = steps
    if isinstance(step, str):
        holder = holder if isinstance(holder, dict) else {}
        holder[step] = _put(holder.get(step), deeper, value)
    else:
        holder = holder if isinstance(holder, list) else []
        if step >= len(holder):
            step = len(holder)
            holder.append(None)
        holder[step] = _put(holder[step], deeper, value)
    return holder
