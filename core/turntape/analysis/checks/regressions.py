"""The faults of a run that its recording did not have."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from turntape.analysis.checks.findings import Finding
from turntape.analysis.checks.run import check
from turntape.analysis.checks.settings import Settings
from turntape.model import Conversation


def new_findings(
    before: Sequence[Conversation], after: Iterable[Conversation], settings: Settings
) -> list[Finding]:
    """Only those that fail a run. More repeats of a known fault are nothing new."""
    rules = tuple(rule for rule in settings.rules if rule.name in settings.failing)
    settings = replace(settings, rules=rules)
    known = {each.identity for each in check(before, settings).findings} if before else set()
    return [each for each in check(after, settings).findings if each.identity not in known]
