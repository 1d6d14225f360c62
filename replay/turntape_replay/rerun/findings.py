"""Count a fault that the live run has, and the recording has not, as a difference."""

from msgspec.structs import replace

from turntape.analysis.checks import Settings
from turntape.analysis.checks.regressions import new_findings
from turntape.analysis.diff import Difference, TurnDiff
from turntape_replay.rerun.results import Run


def with_new_findings(run: Run, settings: Settings) -> Run:
    # Stubs make no tool traffic, so both sides are judged by what the model saw.
    listings = tuple(each for each in run.recorded.tool_exchanges if each.definitions)
    recorded, live = (replace(each, tool_exchanges=listings) for each in (run.recorded, run.live))
    findings = new_findings([recorded], [live], settings) if run.turns else []

    def judged(turn: TurnDiff) -> TurnDiff:
        trips = {trip.id for trip in turn.after.round_trips} if turn.after else set()
        found = [
            Difference(
                "new_finding",
                turn.number,
                None,
                {"rule": each.rule.name, "tool": each.tool, "message": each.message},
            )
            for each in findings
            if each.round_trip in trips
        ]
        return replace(turn, differences=(*turn.differences, *found))

    return replace(run, turns=tuple(map(judged, run.turns)))
