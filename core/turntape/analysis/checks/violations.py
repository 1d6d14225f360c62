"""How a value breaks its schema, in words."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from turntape.analysis.checks.findings import excerpt, quoted
from turntape.jsonvalue import Json, JsonObject, dump

if TYPE_CHECKING:
    from jsonschema import ValidationError

    from turntape.analysis.checks.schemas import Schema

_KEPT_SCHEMAS = 1_000
_MASK = re.compile(r"\[(?:redacted|key):[0-9a-f]{10}\]|\[removed\]|@redacted\.invalid")
_DEMANDS = {
    "type": "of type {}",
    "enum": "one of {}",
    "const": "{}",
    "format": "in the format {}",
    "pattern": "a match for {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters long",
    "maxLength": "at most {} characters long",
    "minItems": "at least {} items long",
    "maxItems": "at most {} items long",
    "None": "left out",  # The schema is `false`, and has no keyword.
    "uniqueItems": "free of repeats",
    "anyOf": "in one of the forms that the schema allows",
    "oneOf": "in exactly one of the forms that the schema allows",
}


class Violation(NamedTuple):
    kind: str  # the field and the keyword
    text: str


class Validator:
    """Prepares each schema once. `gaps` has the tools whose schemas it could not wholly apply."""

    def __init__(self) -> None:
        self.gaps: dict[str, str] = {}
        self._schemas: dict[str, Schema] = {}

    def violations(self, tool: str, schema: JsonObject, value: Json) -> list[Violation]:
        from turntape.analysis.checks.schemas import Schema  # jsonschema is slow to import

        text = dump(schema)
        if text not in self._schemas:
            if len(self._schemas) >= _KEPT_SCHEMAS:
                self._schemas.clear()
            self._schemas[text] = Schema(text)
        prepared = self._schemas[text]
        errors = prepared.errors(value)
        if prepared.gap:
            self.gaps[tool] = prepared.gap
        return list(dict.fromkeys(each for error in errors for each in _in_words(error)))


def field_name(path: Iterable[str | int]) -> str:
    """Such as `guests[0].name`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return excerpt("".join(steps).removeprefix("."))


def without_positions(field: str) -> str:
    return re.sub(r"\[\d+\]", "[]", field)


def _in_words(error: "ValidationError") -> Iterator[Violation]:
    keyword, path = str(error.validator), list(error.absolute_path)
    value: Json = error.instance
    demand: Json = error.validator_value
    if isinstance(value, str) and _MASK.search(value) and keyword != "type":
        return  # Redaction changed it, so the real value is unknown.
    if keyword == "required":
        missing = [field_name([*path, name]) for name in demand if name not in value]
        field = ", ".join(missing[:10])
        text = f"{field} {'are' if missing[1:] else 'is'} required, but missing"
    elif keyword == "additionalProperties":
        field = field_name(path)
        text = f"{field} is not in the schema"
    else:
        field = field_name(path) or "the value"
        shown = excerpt(demand) if isinstance(demand, str) else quoted(demand)
        wanted = _DEMANDS.get(keyword, f"valid under `{keyword}`").format(shown)
        text = f"{field} is {quoted(value)}, but must be {wanted}"
    yield Violation(f"{without_positions(field)} {keyword}", text)
