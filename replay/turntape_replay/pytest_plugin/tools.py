"""Tools that are functions in the program: their stubs, and the check of the real ones."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import msgspec

from turntape.analysis.meaning import Meanings
from turntape.analysis.tool_results import answered_calls
from turntape.jsonvalue import Json, JsonObject, as_object, dump, parse
from turntape.model import ToolCall, ToolResult
from turntape.phrases import call_line
from turntape.tape import Tape
from turntape.tape.masking import Masker
from turntape_replay.pytest_plugin.run import Run
from turntape_replay.stubs import Stubs

_MOST_CALLS_LISTED = 5


class RecordedToolError(Exception):
    """What a stub raises where the tape has an error in place of a result."""


class ToolStubs:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._tape = run.player.tape

    @functools.cached_property
    def _stubs(self) -> Stubs:
        return Stubs.of(self._tape.conversations, self._tape.expect)

    def by_name(self) -> dict[str, Callable[..., Any]]:
        requests = (trip.request for trip in self._tape.round_trips if trip.request)
        offered = (tool.name for request in requests for tool in request.tools)
        names = dict.fromkeys([*self._stubs.names, *offered])
        return {name: functools.partial(self._by_keywords, name) for name in names}

    def like[F: Callable[..., Any]](self, tool: F, name: str) -> F:
        if self._run.mode == "record":
            return tool
        signature = inspect.signature(tool)
        returns_text = signature.return_annotation in (str, "str", signature.empty)

        @functools.wraps(tool)
        def stub(*args: Any, **kw: Any) -> Any:
            arguments = dict(zip(signature.parameters, args, strict=False)) | kw
            result = self._result(name, arguments)
            if result is None and not self._run.offline:
                return tool(*args, **kw)
            return _value(result or self._miss(name, arguments), parsed=not returns_text)

        @functools.wraps(tool)
        async def async_stub(*args: Any, **kw: Any) -> Any:
            value = stub(*args, **kw)
            return await value if inspect.isawaitable(value) else value

        return cast(F, async_stub if inspect.iscoroutinefunction(tool) else stub)

    def _by_keywords(self, name: str, /, **arguments: Any) -> Any:
        return _value(self._result(name, arguments) or self._miss(name, arguments), parsed=False)

    def _result(self, name: str, arguments: JsonObject) -> ToolResult | None:
        given = _masked(self._tape, _as_json(arguments))
        return self._stubs.answer(ToolCall(name=name, arguments=given))

    def _miss(self, name: str, arguments: JsonObject) -> ToolResult:
        recorded = self._stubs.recorded_calls(name)[:_MOST_CALLS_LISTED]
        known = "".join(f"\n  recorded: {call_line(name, each.arguments)}" for each in recorded)
        self._run.miss(
            f"The tape has no result for {call_line(name, _as_json(arguments))}.{known}\n"
            "Record it again with the real tool, or add a stub under the tape's `expect:`."
        )


def changed_results(
    tape: Tape, tools: Mapping[str, Callable[..., Any]], call: Callable[..., Any]
) -> list[str]:
    """Lines that show each real result that is not the recorded one."""
    answered = [pair for each in tape.conversations for pair in answered_calls(each)]
    called = {made.name for made, _ in answered}
    if never := [name for name in tools if name not in called] or ([] if tools else ["any tool"]):
        return [f"The tape has no call of {', '.join(never)}. It has: {', '.join(sorted(called))}."]
    return [
        line
        for made, recorded in answered
        if made.name in tools and not made.malformed
        for line in _change(tape, made, recorded, functools.partial(call, tools[made.name]))
    ]


def _change(
    tape: Tape, made: ToolCall, recorded: ToolResult, tool: Callable[..., Any]
) -> Iterator[str]:
    from turntape.request_diff_text import text_diff_lines

    try:
        value = tool(**as_object(made.arguments))
    except Exception as error:
        if recorded.is_error or (str(error) and str(error) in recorded.text):
            return  # How a program words an error is not the tool's business.
        value = f"raised {error!r}"
    meanings = Meanings(tape.ignore)
    text = value if isinstance(value, str) else dump(_as_json(value))
    before, now = meanings.text(recorded.text), meanings.text(_masked(tape, text))
    if before != now and before != meanings.text(_masked(tape, str(value))):
        yield f"{call_line(made.name, made.arguments)} no longer gives what the model saw:"
        yield from (line.plain for line in text_diff_lines(before, now, ("recorded", "now")))


def _value(result: ToolResult, *, parsed: bool) -> Any:
    if result.is_error:
        raise RecordedToolError(result.text)
    is_json = parse(result.text) is not None or result.text == "null"
    return parse(result.text) if is_json and (parsed or result.structured) else result.text


def _masked(tape: Tape, value: Json) -> Json:
    return value if tape.redact is None else Masker(tape.redact).value(value)


def _as_json(value: Any) -> Json:
    def plain(unknown: Any) -> Any:
        is_pydantic = hasattr(unknown, "model_dump")
        return unknown.model_dump(mode="json") if is_pydantic else str(unknown)

    return parse(msgspec.json.encode(value, enc_hook=plain))
