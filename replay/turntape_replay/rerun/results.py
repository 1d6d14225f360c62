"""What a rerun found. The terminal, `--json`, JUnit and pytest all render this."""

from collections import defaultdict
from pathlib import Path

import msgspec

from turntape.analysis.diff import Difference, TurnDiff
from turntape.analysis.figures import Figures
from turntape.model import Conversation
from turntape.tape import Tape


class Subject(msgspec.Struct, frozen=True):
    """What gets one verdict: a tape, or one conversation from another source."""

    name: str
    tape: Tape
    path: Path | None = None  # of the tape's file, if it can be rewritten

    @property
    def is_tape(self) -> bool:
        """Any other is named after its conversation."""
        return self.name != self.tape.conversations[0].id


class TurnResult(msgspec.Struct, frozen=True):
    """One recorded turn, over the repeats that reached it."""

    conversation: str
    repeats: tuple[TurnDiff, ...]

    @property
    def number(self) -> int:
        return self.repeats[0].number

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(each for repeat in self.repeats for each in repeat.differences)

    @property
    def passes(self) -> int:
        return sum(not each.differences for each in self.repeats)

    @property
    def recorded(self) -> Figures:
        return Figures.of([self.repeats[0].before])

    @property
    def live(self) -> Figures:
        """The mean of the repeats."""
        return Figures.of([each.after for each in self.repeats], per=len(self.repeats))


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """One conversation, run once. In each turn, `before` is the recording and `after` is live."""

    recorded: Conversation
    repeat: int  # from 1
    turns: tuple[TurnDiff, ...]  # those that ran to their end
    notes: tuple[str, ...] = ()
    error: str | None = None  # why the rest did not run

    @property
    def live(self) -> Conversation:
        trips = tuple(trip for turn in self.turns if turn.after for trip in turn.after.round_trips)
        return Conversation(id=self.recorded.id, title=self.recorded.title, round_trips=trips)

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(each for turn in self.turns for each in turn.differences)


class TapeResult(msgspec.Struct, frozen=True, kw_only=True):
    """The verdict on one tape."""

    subject: Subject
    runs: tuple[Run, ...]
    min_pass_rate: float = 1.0

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(each for run in self.runs for each in run.differences)

    @property
    def turns(self) -> tuple[TurnResult, ...]:
        repeats: dict[tuple[str, int], list[TurnDiff]] = defaultdict(list)
        for run in self.runs:
            for position, turn in enumerate(run.turns):
                repeats[run.recorded.id, position].append(turn)
        return tuple(TurnResult(key[0], tuple(turns)) for key, turns in repeats.items())

    @property
    def errors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(run.error for run in self.runs if run.error))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for run in self.runs for note in run.notes))

    @property
    def same(self) -> bool:
        """Whether every repeat ran to its end without a difference."""
        return not (self.differences or self.errors)

    @property
    def pass_rate(self) -> float | None:
        """Among the repeats that could be judged. None: there was no such repeat."""
        failed = {run.repeat for run in self.runs if run.differences}
        passed = {run.repeat for run in self.runs} - failed
        passed -= {run.repeat for run in self.runs if run.error}
        return len(passed) / len(passed | failed) if passed or failed else None

    @property
    def passed(self) -> bool:
        return not self.errors and (self.pass_rate or 0) >= self.min_pass_rate

    def __bool__(self) -> bool:
        """So that a bare `assert rerun(...)` can fail."""
        return self.passed

    def __repr__(self) -> str:
        from turntape_replay.rerun.report import plain_report

        return plain_report(self)
