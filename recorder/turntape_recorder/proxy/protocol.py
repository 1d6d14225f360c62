"""What the proxy and its writer say to each other, through a pipe each way."""

from collections.abc import Iterator
from typing import IO

import msgspec

from turntape.display import plural
from turntape.model import Capture

_LENGTH_BYTES = 4


class Start(msgspec.Struct, frozen=True, tag=True):
    store_path: bytes
    patterns: tuple[str, ...] | None  # None: do not redact


class Listening(msgspec.Struct, frozen=True, tag=True):
    address: str


class Seen(msgspec.Struct, frozen=True, tag=True):
    """A capture as it crossed the wire: with its credentials, and its bodies still compressed."""

    capture: Capture


class Notice(msgspec.Struct, frozen=True, tag=True):
    message: str


class Tally(msgspec.Struct, tag=True):
    round_trips: int = 0
    tool_exchanges: int = 0
    set_aside: int = 0  # in a HAR file, since the store did not take them
    lost: int = 0

    @property
    def unstored(self) -> int:
        return self.set_aside + self.lost

    def __str__(self) -> str:
        trips = plural(self.round_trips, "round trip")
        if not self.tool_exchanges:
            return trips
        tools = plural(self.tool_exchanges, "tool request")
        return f"{trips} and {tools}" if self.round_trips else tools


type Message = Start | Listening | Seen | Notice | Tally

_decoder = msgspec.msgpack.Decoder(Start | Listening | Seen | Notice | Tally)


def framed(message: Message) -> bytes:
    data = msgspec.msgpack.encode(message)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def read_messages(pipe: IO[bytes]) -> Iterator[Message]:
    """Until the pipe closes. A sender that was killed may leave half a message."""
    while len(prefix := pipe.read(_LENGTH_BYTES)) == _LENGTH_BYTES:
        length = int.from_bytes(prefix)
        if len(data := pipe.read(length)) == length:
            yield _decoder.decode(data)
