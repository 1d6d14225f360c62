"""Calls made again, or too many of them."""

import re
from collections.abc import Iterator
from itertools import groupby

from turntape.analysis.calls import MadeCall
from turntape.analysis.checks.findings import Fault, excerpt, quoted, rule
from turntape.analysis.checks.names import (
    sounds_like_creating,
    sounds_like_reading,
    sounds_like_undoing,
)
from turntape.analysis.checks.outcomes import failure_of
from turntape.analysis.checks.subject import Subject
from turntape.jsonvalue import canonical

type _Same = tuple[str, bytes]

_LOOP = 3  # A second try is ordinary.
_AGAIN = re.compile(r"\b(?:again|another|resend|(?:one|once) more)\b|もう[一1１]|再[度送]", re.I)
_HELD_BACK = re.compile(
    r"(?:requires?|needs?|awaiting|pending)[ _](?:confirmation|approval)|confirmation[ _]required"
    r"|please confirm|確認が必要",
    re.IGNORECASE,
)


@rule(
    "warning",
    why="A write happens twice, or a loop spends tokens and learns nothing.",
    fix="Make the result say plainly that it is done or final, and refuse a duplicate in the tool.",
)
def repeated_call(subject: Subject) -> Iterator[Fault]:
    for line in subject.lines:
        yield from _double_writes(subject, line)
        for turn in _turns(line):
            yield from _loops(subject, turn)


@rule(
    "warning",
    why="Each further round trip resends the whole history, and a runaway agent has no other end.",
    fix="Stop the loop at a limit, or give the model a tool that does the job in one call.",
)
def call_limit(subject: Subject) -> Iterator[Fault]:
    facts = subject.settings.facts
    for line in subject.lines:
        spans = [("turn", turn, facts.max_calls_per_turn) for turn in _turns(line)]
        for span, calls, limit in [
            *spans,
            ("conversation", line, facts.max_calls_per_conversation),
        ]:
            if len(calls) > limit:
                message = f"One {span} made {len(calls):,} tool calls, over the limit of {limit:,}."
                yield Fault(message, calls[limit], kind=span)


def _double_writes(subject: Subject, line: list[MadeCall]) -> Iterator[Fault]:
    done: dict[_Same, int | None] = {}  # with the turn in which it was
    for made in line:
        same, name, turn = _same(made), made.call.name, made.trip.turn
        is_marked, is_creating = subject.toolbox.writes(made), sounds_like_creating(name)
        if same in done and (done[same] == turn or not _AGAIN.search(subject.question_of(made))):
            words = "was called again with the same arguments, though it had not failed"
            yield _repeat(made, words, "write")
        elif is_marked is not False and _took_effect(made):
            if sounds_like_undoing(name) or (is_marked and not is_creating):
                done.clear()  # To book again after cancelling is no repeat.
            if is_marked or (is_creating and made.call.arguments and not sounds_like_undoing(name)):
                done[same] = turn


def _took_effect(made: MadeCall) -> bool:
    return not (failure_of(made) or _HELD_BACK.search((made.result_text or "")[:1_000]))


def _loops(subject: Subject, turn: list[MadeCall]) -> Iterator[Fault]:
    """The same call with the same outcome, while nothing was done that could change it."""
    runs: dict[_Same, tuple[int, str | None]] = {}
    seen: set[_Same] = set()
    for made in turn:
        same = _same(made)
        if same not in seen and not _only_reads(subject, made):
            runs.clear()
        seen.add(same)
        outcome = "" if failure_of(made) else made.result_text
        count, earlier = runs.get(same, (0, outcome))
        count = count + 1 if outcome in (earlier, None) else 1
        runs[same] = count, outcome
        is_write = subject.toolbox.writes(made) or sounds_like_creating(made.call.name)
        if count >= _LOOP and not (is_write and earlier):  # That is a double write.
            yield _repeat(
                made, f"loops: {_LOOP} or more equal calls in a turn changed nothing", "loop"
            )


def _repeat(made: MadeCall, words: str, kind: str) -> Fault:
    arguments = f"Arguments: {quoted(made.call.arguments, 120)}"
    return Fault.of_call(made, f"{excerpt(made.call.name)} {words}.", kind, arguments)


def _turns(line: list[MadeCall]) -> list[list[MadeCall]]:
    return [list(calls) for _, calls in groupby(line, lambda made: made.trip.turn)]


def _same(made: MadeCall) -> _Same:
    return made.call.name, canonical(made.call.arguments)


def _only_reads(subject: Subject, made: MadeCall) -> bool:
    writes = subject.toolbox.writes(made)
    return sounds_like_reading(made.call.name) if writes is None else not writes
