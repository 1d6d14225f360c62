"""Gemini's tool definitions, both ways."""

from collections.abc import Iterator

from turntape.dialects.shared.reading import as_schema, camel, rest
from turntape.dialects.shared.writing import extra_of, present
from turntape.jsonvalue import Json, JsonObject, as_string, as_text, objects
from turntape.model import ToolDefinition

_DEEPEST_SCHEMA = 64
_SCHEMAS = ("parameters", "parametersJsonSchema", "response", "responseJsonSchema")
_BOUNDS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def read_tools(entries: Json) -> Iterator[ToolDefinition]:
    for entry in objects(entries if isinstance(entries, list) else [entries]):
        for name, value in (rest(camel(entry)) or {}).items():
            if name == "functionDeclarations":
                yield from (_read_function(camel(each)) for each in objects(value))
            else:
                yield ToolDefinition(name=name, built_in=True, extra={name: value})


def _read_function(function: JsonObject) -> ToolDefinition:
    def schema(name: str) -> JsonObject | None:
        given = function.get(f"{name}JsonSchema")
        return as_schema(_json_schema(function.get(name)) if given is None else given)

    return ToolDefinition(
        name=as_string(function.get("name")),
        description=as_text(function.get("description")),
        input_schema=schema("parameters"),
        output_schema=schema("response"),
        extra=rest(function, "name", "description", *_SCHEMAS),
    )


def _json_schema(schema: Json, depth: int = 0) -> Json:
    """Google's own form has types in capitals, `nullable`, and numbers in strings."""
    if not isinstance(schema, dict) or depth > _DEEPEST_SCHEMA:
        return schema
    fields = camel(schema)
    for name, value in list(fields.items()):
        if name == "type" and isinstance(value, str):
            fields[name] = (
                [value.lower(), "null"] if fields.pop("nullable", None) else value.lower()
            )
        elif name == "items":
            fields[name] = _json_schema(value, depth + 1)
        elif name == "anyOf" and isinstance(value, list):
            fields[name] = [_json_schema(each, depth + 1) for each in value]
        elif name == "properties" and isinstance(value, dict):
            fields[name] = {key: _json_schema(each, depth + 1) for key, each in value.items()}
        elif name in _BOUNDS and as_string(value).isdecimal() and len(value) < 20:
            fields[name] = int(value)
    return fields


def write_tools(tools: tuple[ToolDefinition, ...]) -> list[JsonObject]:
    entries: list[JsonObject] = []
    for tool in tools:
        if tool.built_in:
            entries += filter(None, [tool.extra])
            continue
        if not entries or "functionDeclarations" not in entries[-1]:
            entries.append({"functionDeclarations": []})
        schemas = {
            "parametersJsonSchema": tool.input_schema,
            "responseJsonSchema": tool.output_schema,
        }
        function = present(name=tool.name, description=tool.description) | (rest(schemas) or {})
        entries[-1]["functionDeclarations"].append(function | extra_of(tool))
    return entries
