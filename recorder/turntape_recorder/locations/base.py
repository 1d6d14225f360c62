"""Where bytes are, whatever they hold."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar, Protocol

import msgspec

CHUNK_BYTES = 2**20


class UnreadableError(Exception):
    """One blob cannot be read, or not to its end. The others still can."""


class PassingError(UnreadableError):
    """Another try may well succeed."""


class Window(msgspec.Struct, frozen=True):
    """The times of interest. A location may pass over blobs that lie well outside them."""

    since: datetime | None = None
    until: datetime | None = None


class Blob(msgspec.Struct, frozen=True, kw_only=True):
    """One file or object. It can be pickled, and read in another process."""

    is_remote: ClassVar[bool] = False

    name: str  # as shown to the user
    address: str  # the same from any working folder
    version: str | None = None  # changes with the content; None: a stream, which has none
    size: int = 0
    is_named: bool = True  # False: it only lay in the folder or under the prefix that was named

    def chunks(self) -> Iterator[bytes]:
        """The bytes as they are stored. Raises UnreadableError."""
        raise NotImplementedError

    def moved_body(self, pointer: str) -> Iterator[bytes]:
        """The bytes of a body that a log record in this blob points to. Raises UnreadableError."""
        raise UnreadableError("import the folder or bucket that holds both the log and data/.")


class Location(Protocol):
    def blobs(self, window: Window) -> Iterator[Blob]:
        """What is there now. Raises TurntapeError if the location as a whole cannot be read."""
