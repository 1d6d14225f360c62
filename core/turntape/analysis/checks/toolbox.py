"""The definitions that a call is held to: the request's own, an MCP server's, and the user's."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from turntape.analysis.calls import MadeCall
from turntape.analysis.checks.names import squashed
from turntape.analysis.checks.settings import Settings
from turntape.analysis.growth.prompts import server_keeps_history
from turntape.errors import TurntapeError
from turntape.jsonvalue import Json, as_list, as_object
from turntape.model import Conversation, RoundTrip, ToolDefinition
from turntape.tool_definitions import tool_definitions_in

type Tools = dict[str, ToolDefinition]


class Toolbox:
    def __init__(
        self, conversation: Conversation, settings: Settings, blocks: Iterable[Json]
    ) -> None:
        """`blocks` have no neutral form. Some add tools, such as those that a search found."""
        self._facts = settings.facts
        self._added = _by_name(tool for block in blocks for tool in _defined_in(block))
        self._served = {
            (exchange.capture.url, tool.name): tool
            for exchange in conversation.tool_exchanges
            for tool in exchange.definitions
        }
        self._given = _by_name(settings.definitions)
        self._loosely = {
            squashed(tool.name): tool for tool in (*self._served.values(), *settings.definitions)
        }
        requests = [trip.request for trip in conversation.round_trips if trip.request]
        self._fallback = {} if any(each.tools for each in requests) else self._given
        if not conversation.round_trips:
            self._fallback = _by_name(self._served.values()) | self._given
        self._offered: dict[int, Tools] = {}

    def offered(self, trip: RoundTrip) -> Tools:
        """What the model could call. Empty: the recording does not say."""
        request = trip.request
        if request is None or not request.tools:
            is_hosted = request is None or server_keeps_history(request)
            has_calls = bool(trip.reply and trip.reply.tool_calls)
            return self._fallback if is_hosted or has_calls else {}
        if id(request.tools) not in self._offered:
            wrappers = [tool.extra for tool in request.tools if tool.built_in]
            wrappers += (request.settings.extra or {}).values()
            inner = _by_name(tool for each in wrappers for tool in _defined_in(each))
            self._offered[id(request.tools)] = self._added | inner | _by_name(request.tools)
        return self._offered[id(request.tools)]

    def definition(self, made: MadeCall) -> ToolDefinition | None:
        return self.offered(made.trip).get(made.call.name)

    def output_schema(self, made: MadeCall) -> Json:
        known = (tool.output_schema for tool in self._descriptions(made))
        return self._facts.output_schemas.get(made.call.name) or next(filter(None, known), None)

    def writes(self, made: MadeCall) -> bool | None:
        """None: neither the user nor an MCP server has said."""
        name = made.call.name.casefold()
        if any(fnmatchcase(name, pattern.casefold()) for pattern in self._facts.writes):
            return True
        marks = (tool.writes for tool in self._descriptions(made))
        return next((mark for mark in marks if mark is not None), None)

    def _descriptions(self, made: MadeCall) -> Iterator[ToolDefinition]:
        """The user's word comes first."""
        exchange = made.exchange
        yield from filter(
            None,
            [
                self._given.get(made.call.name),
                self._served.get((exchange.capture.url, exchange.name or "")) if exchange else None,
                self._loosely.get(squashed(made.call.name)),
                self.definition(made),
            ],
        )


def is_in_prompt(tool: ToolDefinition) -> bool:
    """Whether the application wrote it, and the model reads it with every request."""
    return not (tool.built_in or as_object(tool.extra).get("defer_loading"))


def _by_name(tools: Iterable[ToolDefinition]) -> Tools:
    return {tool.name: tool for tool in tools}


def _defined_in(block: Json) -> Iterator[ToolDefinition]:
    for entry in as_list(as_object(block).get("tools")):
        with suppress(TurntapeError):
            yield from tool_definitions_in(entry, "")
