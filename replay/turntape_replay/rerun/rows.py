"""A tape's result as a line of `rerun --json`."""

from msgspec.structs import asdict

from turntape.jsonvalue import JsonObject
from turntape_replay.rerun.results import TapeResult, TurnResult


def result_row(result: TapeResult) -> JsonObject:
    return {
        "tape": result.subject.name,
        "same": result.same,
        "differences": [
            asdict(each) | {"conversation": run.recorded.id, "repeat": run.repeat}
            for run in result.runs
            for each in run.differences
        ],
        "passed": result.passed,
        "pass_rate": result.pass_rate,
        "errors": result.errors,
        "notes": result.notes,
        "turns": [_turn_row(turn) for turn in result.turns],
    }


def _turn_row(turn: TurnResult) -> JsonObject:
    recorded = turn.repeats[0].before
    answers = [each.after and each.after.answer for each in turn.repeats]
    return {
        "conversation": turn.conversation,
        "turn": turn.number,
        "pass_rate": turn.passes / len(turn.repeats),
        "recorded": asdict(turn.recorded) | {"answer": recorded and recorded.answer},
        "live": asdict(turn.live) | {"answers": answers},
    }
