"""Parse captures into entries: all that is needed to store and link them, with no I/O."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from turntape.linking import Gists, Keys, keys_of
from turntape.model import Capture, RoundTrip
from turntape.parsing.bodies import Digest, Outline, cut
from turntape.parsing.exchange import endpoint_of, read_exchange, settle
from turntape.parsing.identity import Occurrences, call_id
from turntape.parsing.request_reader import RequestReader
from turntape.redaction import scrub
from turntape.tool_matching import names_in, spellings
from turntape.tool_traffic import is_mcp, read_tool_exchange

_PARSED_JSON_KEPT = 8 * 2**20


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    capture: Capture
    occurrence: int
    outline: Outline | None
    pieces: dict[Digest, bytes]
    trip: RoundTrip | None = None  # None: tool traffic
    keys: Keys | None = None


class EntryReader:
    """Keeps what it has parsed from one file to the next, since conversations span files."""

    def __init__(self) -> None:
        self._requests = RequestReader(_PARSED_JSON_KEPT)
        self._gists = Gists()

    def read(self, captures: Iterable[Capture]) -> Iterator[Entry | None]:
        """An entry for each model call and tool request, and None for any other traffic."""
        occurrences = Occurrences()
        called: set[str] = set()
        for capture in captures:
            entry = self.entry(capture if capture.log else scrub(capture), occurrences)
            if entry.trip and entry.trip.reply and not capture.log:
                called.update(*(spellings(call.name) for call in entry.trip.reply.tool_calls))
            yield entry if entry.trip or _is_tool_traffic(entry.capture, called) else None

    def entry(self, capture: Capture, occurrence: Occurrences | int) -> Entry:
        endpoint = endpoint_of(capture.method, capture.url)
        outline, trip = None, None
        pieces: dict[Digest, bytes] = {}
        if capture.request_body is not None:
            history_field = endpoint.dialect.HISTORY_FIELD if endpoint else ""
            outline, pieces = cut(capture.request_body, history_field)
        if endpoint:
            exchange = read_exchange(capture, endpoint, outline, pieces.__getitem__, self._requests)
            trip = settle("", [exchange])
        if isinstance(occurrence, Occurrences):
            occurrence = occurrence.next(capture, trip)
        if trip:
            trip = replace(trip, id=call_id(capture, trip, occurrence))
        return Entry(
            capture=capture,
            occurrence=occurrence,
            outline=outline,
            pieces=pieces,
            trip=trip,
            keys=keys_of(trip, self._gists) if trip else None,
        )


def _is_tool_traffic(capture: Capture, called: set[str]) -> bool:
    """A capture file holds every kind of request. Plain ones count if a tool call names them."""
    if capture.is_tool or is_mcp(capture):
        return True
    return bool(called) and not called.isdisjoint(names_in(read_tool_exchange(capture)))
