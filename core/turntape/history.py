"""Read requests from their pieces, parsing each message, prompt and tool list only once."""

from collections.abc import Iterable
from itertools import groupby, takewhile

from msgspec.structs import replace

from turntape.bodies import Digest, Fetch, Outline
from turntape.dialects.base import Dialect, Route
from turntape.jsonvalue import parse
from turntape.model import CachePoint, Message, Request, ToolResult


class RequestReader:
    """Remembers what it has parsed, and forgets it all after `budget` bytes of JSON."""

    def __init__(self, budget: float = float("inf")) -> None:
        self._budget = budget
        self._spent = 0
        self._heads: dict[object, Request | None] = {}
        self._items: dict[str, dict[Digest, Message]] = {}
        self._runs: dict[tuple[int, ...], Message] = {}

    def read(
        self, dialect: Dialect, route: Route, outline: Outline, fetch: Fetch
    ) -> Request | None:
        """None where the body is not a JSON object."""
        if self._spent > self._budget:
            self._spent, self._heads, self._items, self._runs = 0, {}, {}, {}
        rest, history = outline.without_history()
        head = self._head(dialect, route, rest, fetch)
        if head is None or not history:
            return head
        known = self._items.setdefault(dialect.NAME, {})
        for digest in history:
            if digest not in known:
                known[digest] = dialect.read_message(parse(self._counted(fetch(digest))))
        items = [known[digest] for digest in history]
        prompts = list(takewhile(lambda item: item.role == "system", items))
        return replace(
            head,
            system=(*head.system, *(part for item in prompts for part in item.parts))
            if prompts
            else head.system,
            messages=(*self._merged(items[len(prompts) :]), *head.messages),
        )

    def _head(self, dialect: Dialect, route: Route, rest: Outline, fetch: Fetch) -> Request | None:
        key = (dialect.NAME, route, rest.frame, *rest.digests)
        if key not in self._heads:
            body = parse(self._counted(rest.join(fetch)))
            if isinstance(body, dict) and body.get(dialect.HISTORY_FIELD) == []:
                del body[dialect.HISTORY_FIELD]
            self._heads[key] = dialect.read_request(route, body) if isinstance(body, dict) else None
        return self._heads[key]

    def _counted(self, text: bytes) -> bytes:
        self._spent += len(text)
        return text

    def _merged(self, items: list[Message]) -> Iterable[Message]:
        """Some APIs spread one reply, or one set of results, over several items."""
        for _, group in groupby(items, _run_of):
            run = list(group)
            if len(run) == 1:
                yield run[0]
                continue
            key = tuple(map(id, run))
            if key not in self._runs:
                parts = tuple(part for item in run for part in item.parts)
                self._runs[key] = Message(run[0].role, parts)
            yield self._runs[key]


def _run_of(item: Message) -> object:
    """Equal for neighbours that belong in one message."""
    if item.role == "assistant":
        return item.role
    for part in item.parts:
        if not isinstance(part, ToolResult | CachePoint):
            return object()
    return "results"
