"""Keep the conversation list up to date as the store grows."""

import time
from collections.abc import Callable
from functools import partial

from textual.widget import Widget

from turntape_viewer.tui.jobs import Job
from turntape_viewer.tui.library import Entry, Library

_FIRST_ROWS = 100
_POLL_S = 0.25
_REST_PER_LISTING = 5  # so a large store that keeps growing takes a sixth of the time at most


class Follower:
    def __init__(
        self,
        owner: Widget,
        library: Library,
        listed: Callable[[list[Entry]], None],
        failed: Callable[[str], None],
    ) -> None:
        self._library, self._listed, self._failed = library, listed, failed
        self._polling, self._listing = Job(owner, "poll"), Job(owner)
        self._revision: int | None = None  # as it was when the last listing began
        self._has_rows = False
        self._rest_until = 0.0
        owner.set_interval(_POLL_S, self._poll)
        self.list_again()

    def list_again(self) -> None:
        """A large store's newest rows come first. The next listing has the rest."""
        read = self._read_all if self._has_rows else self._read_first
        self._listing.start(read, partial(self._done, time.monotonic()), self._unreadable)

    def _poll(self) -> None:
        if not (self._polling.busy or self._listing.busy) and time.monotonic() > self._rest_until:
            self._polling.start(self._library.revision, self._polled, self._unreadable)

    def _polled(self, revision: int) -> None:
        if revision != self._revision and not self._listing.busy:
            self.list_again()

    def _read_first(self) -> tuple[int | None, list[Entry]]:
        newest = self._library.newest(_FIRST_ROWS)
        return (None, newest) if newest else self._read_all()

    def _read_all(self) -> tuple[int | None, list[Entry]]:
        return self._library.revision(), self._library.entries()

    def _done(self, began: float, listing: tuple[int | None, list[Entry]]) -> None:
        if self._revision is not None:
            now = time.monotonic()
            self._rest_until = now + _REST_PER_LISTING * (now - began)
        self._revision, entries = listing
        self._has_rows = bool(entries)
        self._listed(entries)

    def _unreadable(self, message: str) -> None:
        self._revision, self._has_rows = None, False
        self._failed(message)
