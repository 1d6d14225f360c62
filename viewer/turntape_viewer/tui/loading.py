"""Read the sources in the background, while the screens show what has arrived."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from textual.app import App

from turntape.display import plural
from turntape.errors import Problem, Report
from turntape_viewer.text.sequence.figures import joined
from turntape_viewer.tui.actions import Progress
from turntape_viewer.tui.jobs import Job

_SHOW_EVERY_S = 0.25
_WAIT_TO_STOP_S = 3


class _StoppedError(Exception):
    """Raised from the progress callback, to end a load that nobody waits for."""


class Loading:
    def __init__(self, app: App[Any], load: Callable[[Progress, Report], None] | None) -> None:
        self.running = load is not None
        self.problems: list[Problem] = []
        self.failure: str | None = None  # why the load ended early
        self._app, self._load = app, load
        self._progress = ""
        self._stop, self._ended = threading.Event(), threading.Event()

    def start(self, ended: Callable[[], None]) -> None:
        if self._load:
            self._timer = self._app.set_interval(_SHOW_EVERY_S, self._show)
            self._show()
            finished = partial(self._finished, ended)
            Job(self._app).start(self._run, finished, finished)

    def stop(self) -> None:
        """Give it a moment to let go of the store. It may be waiting for input that never ends."""
        self._stop.set()
        if self.running:
            self._ended.wait(_WAIT_TO_STOP_S)

    def _run(self) -> None:
        assert self._load
        try:
            self._load(self._advance, self.problems.append)
        finally:
            self._ended.set()

    def _advance(self, progress: str) -> None:
        if self._stop.is_set():
            raise _StoppedError
        self._progress = progress

    def _finished(self, ended: Callable[[], None], failure: str | None) -> None:
        self.running, self.failure = False, failure
        self._timer.stop()
        self._show()
        ended()

    def _show(self) -> None:
        self._app.sub_title = joined(
            f"loading… {self._progress}".strip() * self.running,
            "the load failed: press !" * bool(self.failure),
            f"{plural(len(self.problems), 'problem')}: press !" * bool(self.problems),
        )
