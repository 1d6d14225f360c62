"""Boil a round trip down to its keys, leaving out what clients change when they echo a reply."""

import re
import string
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import msgspec

from turntape import dialects
from turntape.display import decoded
from turntape.jsonvalue import canonical
from turntape.linking.keys import Answer, Echo, Keys, Mark, mark
from turntape.model import Media, Message, Request, RoundTrip, Text, ToolCall, ToolResult, text_of

CONVERSATION_HEADER = "x-turntape-conversation"

_PASTED_REASONING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)
_SPACING_AND_PUNCTUATION = (string.whitespace + string.punctuation).encode()
_TYPOGRAPHY = re.compile(b"\xe2\x80.|\xc2\xa0", re.DOTALL)  # curly quotes, dashes, odd spaces
_SHORTEST_UNIQUE_ID = 9  # "call_0" comes back in every conversation
_SENTENCE, _LONG = 40, 200  # bytes of letters and digits
_FILLER = 3  # a client that needs an assistant message makes up "." or "OK"
_RESULT_SAMPLE = 1000


class _Gist(msgspec.Struct, frozen=True, gc=False):
    """What is left of one message."""

    whole: Mark
    text: Mark
    ending: Mark
    letters: int
    calls: Mark
    call_id: Mark
    has_results: bool


class Gists:
    """The requests of a conversation share their message objects, so each is digested once."""

    _LIMIT = 2048

    def __init__(self) -> None:
        self._known: dict[int, tuple[Message, _Gist]] = {}  # holding the message pins its id

    def __call__(self, message: Message) -> _Gist:
        known = self._known.get(id(message))
        if known is None:
            if len(self._known) >= self._LIMIT:
                self._known.clear()
            known = self._known[id(message)] = message, _gist_of(message)
        return known[1]


def keys_of(trip: RoundTrip, gist: Gists) -> Keys | None:
    """None where there is nothing to link by, as with a throttle that was logged without a body."""
    session = trip.request_headers.get(CONVERSATION_HEADER)
    if trip.request is None and not session and not (trip.reply and trip.reply.parts):
        return None
    request = trip.request or Request()
    messages = [message for message in request.messages if message.role != "system"]
    server_side = request.previous_reply_id or request.session_id
    opener = gist(messages[0]).whole if messages else 0
    agent = _agent_mark(text_of(request.system), tuple([tool.name for tool in request.tools]))
    recent = [gist(message).whole for message in messages[-3:]]
    return Keys(
        id=trip.id,
        started=trip.started.timestamp() if trip.started else None,
        file=_text_mark(trip.origin.path) if trip.origin else 0,
        index=trip.origin.index if trip.origin else 0,
        failed=trip.error is not None or trip.incomplete,
        attempt=dialects.retry_attempt(trip.request_headers) or 0,
        request=mark(repr((agent, server_side, opener, len(messages), recent)).encode())
        if messages
        else 0,
        asks=_asks(request.new_messages, gist),
        session=_text_mark(session or request.session_id),
        previous_reply_id=_text_mark(request.previous_reply_id),
        reply_id=_text_mark(trip.reply.id if trip.reply else None),
        opener=0 if server_side else opener,
        agent=agent,
        caller=_text_mark(trip.caller),
        echoes=_echoes(messages, gist),
        answer=_replied(trip, messages, gist),
    )


def _replied(trip: RoundTrip, messages: Sequence[Message], gist: Gists) -> Answer | None:
    if not (trip.reply and trip.reply.parts):
        return None
    parts = trip.reply.parts
    if messages and messages[-1].role == "assistant":  # The reply completes a prefilled message.
        parts, messages = messages[-1].parts + parts, messages[:-1]
    return _answer(_gist_of(Message("assistant", parts)), messages, gist)


def _echoes(messages: Sequence[Message], gist: Gists) -> tuple[Echo, ...]:
    """The last assistant message, and the one before if the client may have written the last."""
    echoes: list[Echo] = []
    for place in range(len(messages) - 1, -1, -1):
        if messages[place].role != "assistant":
            continue
        said, after = gist(messages[place]), messages[place + 1 :]
        echoes.append(Echo(_answer(said, messages[:place], gist), _asks(after, gist)))
        if len(echoes) == 2 or (after and (said.calls or said.letters > _FILLER)):
            break
    if not echoes and messages and (call_id := gist(messages[0]).call_id):
        echoes.append(Echo(Answer(call_id=call_id), asks=False))  # results of a call not resent
    return tuple(echoes)


def _answer(said: _Gist, before: Sequence[Message], gist: Gists) -> Answer:
    question = earlier = 0
    for is_assistant, group in groupby(reversed(before), lambda each: each.role == "assistant"):
        latest, *others = group
        if is_assistant:
            earlier = earlier or gist(latest).whole
        elif not question and _asks([latest, *others], gist):
            question = gist(latest).whole
        if question and earlier:
            break
    return Answer(
        call_id=said.call_id,
        calls=said.calls,
        text=said.text,
        ending=said.ending,
        long=said.letters >= _LONG,
        prompt=gist(before[-1]).whole if before else 0,
        question=question,
        earlier=earlier,
        depth=len(before),
    )


def _asks(messages: Sequence[Message], gist: Gists) -> bool:
    """Text that travels with tool results is a framework's reminder, not the user's question."""
    return bool(messages) and not any(gist(message).has_results for message in messages)


def _gist_of(message: Message) -> _Gist:
    texts: list[str] = []
    calls: list[bytes] = []
    others: list[bytes] = []
    call_id, has_results = None, False
    for part in message.parts:
        match part:
            case Text():
                texts.append(part.text)
            case ToolCall():
                calls.append(part.name.encode() + canonical(part.arguments))
                call_id = part.call_id
            case ToolResult():
                others.append(_letters(part.text[:_RESULT_SAMPLE]))
                call_id, has_results = part.call_id, True
            case Media():  # A log swaps the bytes for a new address each time.
                others.append(part.kind.encode())
    letters = _letters(_without_reasoning("".join(texts)))
    text, called = mark(letters), mark(*sorted(calls))
    return _Gist(
        whole=called or (mark(letters, *others) if others else text),
        text=text,
        ending=mark(letters[-_LONG:]) if len(letters) >= _SENTENCE else 0,
        letters=len(letters),
        calls=called,
        call_id=mark(call_id.encode()) if call_id and len(call_id) >= _SHORTEST_UNIQUE_ID else 0,
        has_results=has_results,
    )


def _without_reasoning(text: str) -> str:
    if "<think" in text:
        text = _PASTED_REASONING.sub("", text)
    return decoded(text)


def _letters(text: str) -> bytes:
    data = text.encode(errors="replace")
    return _TYPOGRAPHY.sub(b"", data).translate(None, _SPACING_AND_PUNCTUATION) or data.strip()


def _text_mark(text: str | None) -> Mark:
    return mark(text.encode(errors="replace")) if text else 0


@lru_cache(maxsize=64)
def _agent_mark(system: str, tool_names: tuple[str, ...]) -> Mark:
    return mark(system.encode(), *[name.encode() for name in tool_names])
