"""Run many tapes at once."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from turntape import tokens
from turntape.checking import check_settings
from turntape_replay.rerun.conversation_run import INTERRUPTED, ConversationRun
from turntape_replay.rerun.findings import with_new_findings
from turntape_replay.rerun.live_model import LiveModels
from turntape_replay.rerun.options import Options
from turntape_replay.rerun.pacing import Pace
from turntape_replay.rerun.results import Run, Subject, TapeResult

# The position of a tape that has one more conversation done, a fault, or None for an interrupt.
type _Finished = queue.SimpleQueue[int | BaseException | None]


class Runner:
    """One budget and one pace for everything that it runs."""

    def __init__(self, options: Options, warn: Callable[[str], object] = lambda _: None) -> None:
        self._options = options
        self._checks = check_settings(fail_on=options.fail_on) if options.fail_on else None
        self._pace = Pace(options.rpm, options.tpm, options.max_cost)
        self._models = LiveModels(options, self._pace, warn)
        self._estimator = tokens.estimator()
        self._finished: _Finished = queue.SimpleQueue()
        self.interrupted = False

    def run(
        self, subjects: Sequence[Subject], on_progress: Callable[[], object] = lambda: None
    ) -> Iterator[TapeResult]:
        """Each result as soon as it is whole. `on_progress` is called for each conversation."""
        unreported = {at: (each, self._runs_of(each)) for at, each in enumerate(subjects)}
        left = {at: len(runs) for at, (_, runs) in unreported.items()}
        waiting = deque((at, run) for at, (_, runs) in unreported.items() for run in runs)
        for _ in range(min(self._options.jobs, len(waiting))):
            # Daemons, so that an interrupt need not wait for a slow reply.
            threading.Thread(target=_work, args=(waiting, self._finished), daemon=True).start()
        while unreported and (at := self._finished.get()) is not None:
            if isinstance(at, BaseException):
                self._pace.stop("The run failed.")
                raise at
            on_progress()
            left[at] -= 1
            if not left[at]:
                yield self._result(*unreported.pop(at))
        yield from [self._result(*each) for each in unreported.values()]

    def interrupt(self) -> None:
        """Send nothing more. `run` ends with what the unfinished tapes have come to."""
        self.interrupted = True
        self._finished.put(None)
        self._pace.stop(INTERRUPTED)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pace.stop(INTERRUPTED)
        self._models.close()

    def _runs_of(self, subject: Subject) -> list[ConversationRun]:
        tape, options = subject.tape, self._options
        return [
            ConversationRun(each, repeat, tape.expect, options, self._models, self._estimator)
            for repeat in range(1, options.repeat + 1)
            for each in tape.conversations
        ]

    def _checked(self, run: Run) -> Run:
        return with_new_findings(run, self._checks) if self._checks else run

    def _result(self, subject: Subject, runs: list[ConversationRun]) -> TapeResult:
        return TapeResult(
            subject=subject,
            runs=tuple(self._checked(run.result()) for run in runs),
            min_pass_rate=self._options.min_pass_rate,
        )


def _work(waiting: deque[tuple[int, ConversationRun]], finished: _Finished) -> None:
    while True:
        try:
            at, run = waiting.popleft()
        except IndexError:
            return
        try:
            run.run()
        except BaseException as error:
            finished.put(error)
        finished.put(at)
