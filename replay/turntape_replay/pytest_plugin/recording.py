"""A test's traffic, on its way to a tape."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from turntape.dialects.base import WireReply
from turntape.exchange import endpoint_of, round_trip
from turntape.model import Capture, Origin, RoundTrip
from turntape.redaction import scrub
from turntape.tape import tape_of
from turntape.tool_traffic import read_tool_exchange
from turntape_replay.generate import write_over
from turntape_replay.oci_agent import is_session_call


class Recording:
    def __init__(self) -> None:
        self._captures: list[Capture] = []
        self._numbers = count()

    @property
    def round_trips(self) -> list[RoundTrip]:
        return list(filter(None, map(round_trip, self._captures)))

    def keep(self, sent: Capture, reply: WireReply) -> WireReply:
        now = datetime.now(UTC)
        capture = replace(
            sent,
            origin=Origin("pytest", next(self._numbers)),
            status=reply.status,
            response_headers=reply.headers,
            response_body=b"".join(reply.chunks),
            duration_ms=(now - (sent.started or now)) / timedelta(milliseconds=1),
            is_tool=endpoint_of(sent.method, sent.url) is None,
        )
        if not is_session_call(sent):
            self._captures.append(scrub(capture))
        return reply

    def save(self, path: Path, redact: Sequence[str] | None) -> None:
        """Requests that carried out no tool call are kept too: the replay will meet them again."""
        from turntape.store import conversations_of  # A replay never needs the store.

        conversations = conversations_of(self._captures)
        placed = {each.capture.origin for one in conversations for each in one.tool_exchanges}
        others = [each for each in self._captures if each.is_tool and each.origin not in placed]
        for first in conversations[:1]:
            exchanges = (*first.tool_exchanges, *map(read_tool_exchange, others))
            conversations[0] = replace(first, tool_exchanges=exchanges)
        write_over(tape_of(conversations, redact), path)
