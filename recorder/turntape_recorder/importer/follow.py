"""Look at the sources again and again, and load only what has changed."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from turntape.errors import Problem, TurntapeError
from turntape_recorder.formats import Record, fetch_bodies
from turntape_recorder.importer.loading import Ending
from turntape_recorder.importer.run import Run
from turntape_recorder.locations import Blob

_REST_PER_LISTING = 5  # A bucket that is slow to list is listed less often.
_MOST_REST_S = 10  # after loading, which for a log group means asking for recent events again
_PROMPT_S = 120  # A body is due within this time of its record. Later, tries grow further apart.
_LONGEST_RETRY_S = 300


@dataclass
class _Awaited:
    """Records whose bodies had not arrived. They are kept, so their blob is not read again."""

    blob: Blob
    records: list[Record]
    is_all_that_is_wrong: bool
    since: float = field(default_factory=time.monotonic)
    next_try: float = 0.0


class Follower:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._versions: dict[str, str | None] = {}
        self._awaited: dict[str, _Awaited] = {}
        self._reported: set[object] = set()

    def follow(self, every_s: float, stop: threading.Event) -> None:
        """A source that fails at the first look is an error. Later, it may well come back."""
        rest_s, outage = self._look(), None
        while not stop.wait(max(every_s, rest_s)):
            try:
                rest_s, outage = self._look(), None
            except TurntapeError as error:
                if outage is None:
                    outage = Problem("--follow", None, f"will keep trying. {error}")
                    self._run.report(outage)

    def _look(self) -> float:
        """Gives how long to rest before the next one."""
        started = time.monotonic()
        listed = {blob.address: blob for blob in self._run.listed()}
        listing_s = time.monotonic() - started
        self._retry_bodies(listed)
        for ending in self._run.load([blob for blob in listed.values() if self._is_new(blob)]):
            self._note(ending)
        for blob in listed.values():  # Those that the store had marked, too.
            self._versions.setdefault(blob.address, blob.version)
        return max(_REST_PER_LISTING * listing_s, min(time.monotonic() - started, _MOST_REST_S))

    def _is_new(self, blob: Blob) -> bool:
        return blob.version is None or self._versions.get(blob.address) != blob.version

    def _note(self, ending: Ending) -> None:
        blob = ending.blob
        is_first = blob.address not in self._versions
        self._versions[blob.address] = None if ending.is_worth_retrying else blob.version
        self._run.account_for(ending, list(self._unreported(ending)), is_first=is_first)
        if ending.waiting:
            records = ending.waiting
            if blob.version is None and (earlier := self._awaited.get(blob.address)):
                by_body = {str(each.pointers): each for each in (*records, *earlier.records)}
                records = list(by_body.values())
            is_all = ending.problem_count == ending.missing_bodies
            self._awaited[blob.address] = _Awaited(blob, records, is_all)

    def _unreported(self, ending: Ending) -> Iterator[Problem]:
        # In a stream, the same event has another place each time.
        keys = [p if ending.blob.version else (p.path, p.message) for p in ending.problems]
        yield from (
            p for p, k in zip(ending.problems, keys, strict=True) if k not in self._reported
        )
        self._reported.update(keys)

    def _retry_bodies(self, listed: dict[str, Blob]) -> None:
        for address, awaited in list(self._awaited.items()):
            if (now := time.monotonic()) >= awaited.next_try:
                awaited.next_try = now + min(
                    max(0, now - awaited.since - _PROMPT_S) / 4, _LONGEST_RETRY_S
                )
                self._retry(awaited, listed.get(address, awaited.blob))
            if not awaited.records:
                del self._awaited[address]

    def _retry(self, awaited: _Awaited, as_listed: Blob) -> None:
        tried = [(old, fetch_bodies(old, as_listed).record) for old in awaited.records]
        left = [new for _, new in tried if new.pointers]
        if arrived := [new.capture for old, new in tried if new.pointers != old.pointers]:
            rules = self._run.rules
            is_done = awaited.is_all_that_is_wrong and not left and not rules.keep
            mark = rules.mark(awaited.blob) if is_done else None
            self._run.store.add(arrived, mark=mark, keep=rules.keep)
        awaited.records = left
