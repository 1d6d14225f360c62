"""A tape holds a tool's result as the program sent it on, and not as the tool returned it.

So a stub can only give the result in its wrapping, and the program then wraps it once more: in
`json.dumps`, in `{"result": ...}`, or after "Error:". This takes that second wrapping off.
"""

from msgspec.structs import replace

from turntape.jsonvalue import canonical, parse
from turntape.model import Part, Request, ToolResult


class StubbedResults:
    def __init__(self) -> None:
        self._by_value: dict[bytes, ToolResult] = {}
        self._errors: list[ToolResult] = []

    def add(self, result: ToolResult) -> None:
        if result.is_error:
            self._errors.append(result)
            return
        self._by_value[canonical(result.text)] = result
        if (value := parse(result.text)) is not None:
            self._by_value[canonical(value)] = result

    def unwrapped(self, request: Request) -> Request:
        if not (self._by_value or self._errors):
            return request
        messages = (
            replace(each, parts=tuple(map(self._unwrapped, each.parts)))
            for each in request.messages
        )
        return replace(request, messages=tuple(messages))

    def _unwrapped(self, part: Part) -> Part:
        if isinstance(part, ToolResult) and (given := self._inside(part)):
            return replace(part, parts=given.parts)
        return part

    def _inside(self, sent: ToolResult) -> ToolResult | None:
        if sent.is_error:
            inside = (each for each in self._errors if each.text in sent.text)
            return max(inside, key=lambda each: len(each.text), default=None)
        value = parse(sent.text)
        if canonical(value) in self._by_value and not isinstance(value, str):
            return None  # It came back as it was given.
        if isinstance(value, dict) and len(value) == 1:
            (value,) = value.values()
        return self._by_value.get(canonical(value))
