"""One import: list the sources, load what is new, keep count, and link."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

import msgspec

from turntape.display import plural
from turntape.errors import Problem, Report, TurntapeError
from turntape.store import Added, Store
from turntape_recorder.importer.loading import Ending, Rules, Step
from turntape_recorder.locations import Blob, Window, layout, locate

_LINK_EVERY_S = 1.0
_WORK_PER_LINKING = 4


class Counts(msgspec.Struct, kw_only=True):
    """How far an import has come."""

    round_trips: int = 0  # new to the store
    tool_exchanges: int = 0
    known: int = 0  # read, and already in the store
    ignored: int = 0  # other traffic, or filtered out
    problems: int = 0
    files: int = 0  # read, and holding traffic
    unchanged_files: int = 0  # not read again
    other_files: int = 0  # holding no traffic
    bytes_read: int = 0
    bytes_total: int = 0


type Load = Callable[[Sequence[Blob], Store, Rules], Generator[Step]]
type Watch = Callable[[Counts], None]


class Run:
    def __init__(
        self,
        sources: Sequence[str],
        store: Store,
        rules: Rules,
        *,
        load: Load,
        window: Window,
        profile: str | None,
        on_progress: Watch,
        on_problem: Report,
    ) -> None:
        self.counts = Counts()
        self.store, self.rules = store, rules
        self._locations = [locate(s, profile=profile, avoid=store.path) for s in sources]
        self._load, self._window = load, window
        self._on_progress, self._on_problem = on_progress, on_problem

    def listed(self) -> list[Blob]:
        blobs: dict[str, Blob] = {}
        for location in self._locations:
            for blob in location.blobs(self._window):
                blobs.setdefault(blob.address, blob)
                if len(blobs) % 1000 == 0:
                    self._on_progress(self.counts)
        # A shell's `**` names moved bodies along with their records.
        logs = [blob for blob in blobs.values() if not layout.holds_no_records(blob.address)]
        return logs or list(blobs.values())

    def load(self, blobs: Sequence[Blob], *, link_early: bool = False) -> Generator[Ending]:
        unread = [blob for blob in blobs if not self._pass_over(blob)]
        self.counts.bytes_total += sum(blob.size for blob in unread)
        self._on_progress(self.counts)
        next_link = 0.0
        try:
            with closing(self._load(unread, self.store, self.rules)) as steps:
                for step in steps:
                    self.count(step.added)
                    self.counts.bytes_read += step.bytes_read
                    if step.ending:
                        yield step.ending
                    if link_early and (start := time.monotonic()) > next_link:
                        self.store.link()
                        now = time.monotonic()
                        next_link = now + max(_LINK_EVERY_S, _WORK_PER_LINKING * (now - start))
                    self._on_progress(self.counts)
        except TurntapeError:
            self.store.link()  # What did arrive can be looked at.
            raise
        self.store.link()
        self._on_progress(self.counts)

    def count(self, added: Added) -> None:
        self.counts.round_trips += added.round_trips
        self.counts.tool_exchanges += added.tool_exchanges
        self.counts.known += added.known
        self.counts.ignored += added.ignored

    def account_for(self, ending: Ending, news: list[Problem], *, is_first: bool = True) -> None:
        """Count a blob that has been read, and report `news`, which are among its problems."""
        for problem in news:
            self.report(problem)
        if not is_first:
            return
        self.counts.files += ending.has_traffic
        self.counts.other_files += not ending.has_traffic
        if unnamed := ending.problem_count - len(ending.problems):
            message = f"has {plural(unnamed, 'more problem')}."
            self.report(Problem(ending.blob.name, None, message), unnamed)

    def report(self, problem: Problem, count: int = 1) -> None:
        self.counts.problems += count
        self._on_problem(problem)

    def _pass_over(self, blob: Blob) -> bool:
        if self.rules.again:
            return False
        if (mark := self.rules.mark(blob)) and self.store.has_read(*mark):
            self.counts.unchanged_files += 1
            return True
        mark = self.rules.mark(blob, has_traffic=False)
        if mark and not blob.is_named and self.store.has_read(*mark):
            self.counts.other_files += 1
            return True
        return False
