"""What the checks find in a test's traffic."""

from collections.abc import Sequence

from msgspec.structs import replace

from turntape.analysis.checks.regressions import new_findings
from turntape.checking import check_settings
from turntape.model import Conversation, RoundTrip


def as_replayed(tape: Sequence[Conversation], played: Sequence[RoundTrip]) -> list[Conversation]:
    """The tape's conversations as far as they were played, with the requests that were sent."""
    sent = {trip.id: trip for trip in played}
    lines = [tuple(sent[it.id] for it in each.round_trips if it.id in sent) for each in tape]
    return [replace(each, round_trips=line) for each, line in zip(tape, lines, strict=True) if line]


def complaints(
    known: Sequence[Conversation], conversations: Sequence[Conversation], fail_on: Sequence[str]
) -> list[str]:
    if not conversations:
        return ["No model call was made yet, so there is nothing to check."]
    return [
        f"{each.rule.severity} {each.rule.name}: {each.message} Fix: {each.rule.fix}"
        for each in new_findings(known, conversations, check_settings(fail_on=fail_on))
    ]
