"""Validate against JSON Schema 2020-12, where the schema is a stranger's.

Nothing is fetched and all work is bounded. A keyword that cannot be decided passes, and is named
in `gap`, so that every violation that is reported is certain.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from referencing import Registry

from turntape.analysis.checks.patterns import Patterns
from turntape.jsonvalue import Json, canonical, dump, parse

type Errors = Iterator[ValidationError]
type Keyword = Callable[[Any, Json, Json, Json], Iterable[ValidationError] | None]

_MOST_ERRORS = 5
_DEEPEST = 100
_FREE_STEPS = 5_000
_STEPS_PER_BYTE = 4
_MOST_STEPS = 500_000

_STANDARD: dict[str, Keyword] = dict(Draft202012Validator.VALIDATORS)
_FORMATS = FormatChecker(())
# Not `regex`: it would compile a stranger's pattern, and by Python's rules.
_FORMATS.checkers = {
    n: f for n, f in Draft202012Validator.FORMAT_CHECKER.checkers.items() if n != "regex"
}
# Under these, a keyword that passed for want of an answer could be the cause of an error.
_INVERTING = {"not", "oneOf", "then", "else", "contains", "maxContains"}
# The library follows these by itself for `unevaluated...`, outside every bound.
_UNBOUNDED = re.compile(r'"(?:\$ref|\$dynamicRef|patternProperties)":')
_SHAPES = {"required": list, "enum": list, "allOf": list, "anyOf": list, "oneOf": list}


class Schema:
    def __init__(self, text: str) -> None:
        self.gap: str | None = None  # the first keyword that could not be decided
        self._patterns = Patterns()
        self._depth = self._steps = 0
        self._in_doubt = False
        keywords = _STANDARD | {
            "type": _type,
            "enum": _enum,
            "multipleOf": _multiple_of,
            "uniqueItems": _unique_items,
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
        }
        if _UNBOUNDED.search(text):
            keywords |= dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), _undecided)
        bounded = {name: partial(self._bounded, name, test) for name, test in keywords.items()}
        self._class = validators.extend(Draft202012Validator, bounded)  # type: ignore[no-untyped-call]
        # `$schema` would switch to one of the library's own validators.
        self._schema = parse(text.replace('"$schema":"', '"$comment":"'))

    def errors(self, value: Json) -> list[ValidationError]:
        if self._steps < 0:  # It used up its steps before, and would again.
            return []
        self._steps = min(_FREE_STEPS + _STEPS_PER_BYTE * len(dump(value)), _MOST_STEPS)
        self._in_doubt = False
        try:
            validator = self._class(self._schema, registry=Registry(), format_checker=_FORMATS)
            found = list(islice(validator.iter_errors(value), _MOST_ERRORS))
        except (AttributeError, TypeError, ValueError):
            self.gap = "$id"
            return []
        if self._in_doubt:
            found = [each for each in found if _is_certain(each)]
        return list(map(_cause, found))

    def _bounded(
        self, name: str, test: Keyword, validator: Any, rule: Json, value: Json, schema: Json
    ) -> list[ValidationError]:
        if value is None and schema.get("nullable") is True:  # OpenAPI's way to allow null
            return []
        self._steps -= 1 + (len(rule) // 50 if isinstance(rule, list | dict) else 0)
        self._depth += 1
        try:
            if self._steps >= 0 and self._depth <= _DEEPEST and _is_well_formed(name, rule):
                return list(islice(test(validator, rule, value, schema) or (), _MOST_ERRORS))
        except Exception:  # The library trusts its schema, so a wrong one can raise anything.
            pass
        finally:
            self._depth -= 1
        self._in_doubt, self.gap = True, self.gap or name
        return []

    def _pattern(self, validator: Any, pattern: str, value: Json, schema: Json) -> Errors:
        if isinstance(value, str) and not self._patterns.search(pattern, value):
            yield ValidationError("pattern")

    def _pattern_properties(self, validator: Any, rules: Json, value: Json, schema: Json) -> Errors:
        for key in value if isinstance(value, dict) else ():
            for pattern, inner in rules.items():
                if self._patterns.search(pattern, key):
                    yield from validator.descend(value[key], inner, path=key)

    def _additional_properties(
        self, validator: Any, rule: Json, value: Json, schema: Json
    ) -> Errors:
        for key in value if isinstance(value, dict) else ():
            if key in schema.get("properties", ()) or any(
                self._patterns.search(each, key) for each in schema.get("patternProperties", ())
            ):
                continue
            if rule is False:
                yield ValidationError("additionalProperties", path=[key])
            else:
                yield from validator.descend(value[key], rule, path=key)


def _cause(error: ValidationError) -> ValidationError:
    """Where only one alternative has the value's type, what is wrong within that one."""
    unfit = {it.schema_path[0] for it in error.context if it.validator == "type" and not it.path}
    left = [it for it in error.context if it.schema_path and it.schema_path[0] not in unfit]
    return _cause(left[0]) if len({it.schema_path[0] for it in left}) == 1 else error


def _is_certain(error: ValidationError) -> bool:
    is_plain = _INVERTING.isdisjoint(error.schema_path) and error.validator not in _INVERTING
    return is_plain and all(map(_is_certain, error.context))


def _is_well_formed(name: str, rule: Json) -> bool:
    """Older drafts give some keywords another type, which the library would misread."""
    if name.startswith("exclusive"):
        return not isinstance(rule, bool)
    return isinstance(rule, _SHAPES.get(name, object))


def _undecided(validator: Any, rule: Json, value: Json, schema: Json) -> Errors:
    raise NotImplementedError


def _type(validator: Any, names: Json, value: Json, schema: Json) -> Errors:
    """Google writes types in capitals."""
    listed = names if isinstance(names, list) else [names]
    if not any(validator.is_type(value, name.lower()) for name in listed):
        yield ValidationError("type")


def _enum(validator: Any, choices: Json, value: Json, schema: Json) -> Errors:
    """Google writes the choices of a number as strings."""
    if not (str(schema.get("type")).lower() in ("integer", "number") and str(value) in choices):
        yield from _STANDARD["enum"](validator, choices, value, schema) or ()


def _multiple_of(validator: Any, step: Json, value: Json, schema: Json) -> Errors:
    """In decimal, since 19.99 is no multiple of 0.01 as a float."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError("multipleOf")


def _unique_items(validator: Any, wanted: Json, value: Json, schema: Json) -> Errors:
    """The library compares every pair."""
    if wanted and isinstance(value, list) and len(set(map(canonical, value))) < len(value):
        yield ValidationError("uniqueItems")
