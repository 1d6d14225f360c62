"""Run the rules over any number of conversations, holding only what they found."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from turntape import tokens
from turntape.analysis.checks.findings import SEVERITIES, Fault, Finding, Rule
from turntape.analysis.checks.names import squashed
from turntape.analysis.checks.rules.cost import unused_tool
from turntape.analysis.checks.settings import Settings
from turntape.analysis.checks.subject import Subject
from turntape.analysis.checks.violations import Validator
from turntape.jsonvalue import JsonObject
from turntape.model import Conversation

_NO_TRAFFIC = Conversation(id="", round_trips=())


@dataclass(frozen=True)
class CheckReport:
    findings: list[Finding]  # the worst first
    conversations: int
    calls: int
    undefined_calls: int  # those with no definitions to hold them to
    schema_gaps: dict[str, str]  # for a tool, the keyword that could not be applied


class Checker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._validator = Validator()
        self._estimator = tokens.estimator()
        self._found: dict[tuple[str, str | None, str], Finding] = {}
        self._called: Counter[str] = Counter()
        self._conversations = self._undefined_calls = 0
        if settings.definitions:
            self.add(_NO_TRAFFIC)

    def add(self, conversation: Conversation) -> Subject:
        subject = Subject(conversation, self._settings, self._validator, estimator=self._estimator)
        for rule, fault in faults_in(subject):
            self._count(rule, fault, conversation.id)
        self._conversations += any(trip.request for trip in conversation.round_trips)
        self._called.update(squashed(made.call.name) for made in subject.calls)
        self._undefined_calls += sum(not subject.toolbox.offered(it.trip) for it in subject.calls)
        return subject

    def report(self) -> CheckReport:
        # A tool that one conversation had no need of is not unused.
        findings = [
            each
            for each in self._found.values()
            if each.rule is not unused_tool or squashed(each.tool or "") not in self._called
        ]
        order = {rule.name: position for position, rule in enumerate(self._settings.rules)}
        findings.sort(
            key=lambda each: (
                SEVERITIES.index(each.rule.severity),
                order[each.rule.name],
                -each.wasted_tokens,
                -each.count,
            )
        )
        return CheckReport(
            findings=findings,
            conversations=self._conversations,
            calls=self._called.total(),
            undefined_calls=self._undefined_calls,
            schema_gaps=self._validator.gaps,
        )

    def _count(self, rule: Rule, fault: Fault, conversation: str) -> None:
        trip = fault.trip
        first = Finding(
            rule,
            fault.message,
            fault.tool,
            fault.kind,
            (trip and trip.id) or None,
            trip.turn if trip else None,
        )
        finding = self._found.setdefault(first.identity, first)
        finding.count += 1
        finding.wasted_tokens += fault.wasted_tokens
        if conversation and finding.conversations[-1:] != [conversation]:
            finding.conversations.append(conversation)


def faults_in(subject: Subject) -> Iterator[tuple[Rule, Fault]]:
    return ((rule, fault) for rule in subject.settings.rules for fault in rule.test(subject))


def check(conversations: Iterable[Conversation], settings: Settings) -> CheckReport:
    checker = Checker(settings)
    for conversation in conversations:
        checker.add(conversation)
    return checker.report()


def finding_row(finding: Finding) -> JsonObject:
    """A line of `--json`."""
    return {
        "rule": finding.rule.name,
        "severity": finding.rule.severity,
        "conversation": next(iter(finding.conversations), None),
        "round_trip": finding.round_trip,
        "turn": finding.turn,
        "tool": finding.tool,
        "message": finding.message,
        "count": finding.count,
        "conversations": finding.conversations,
        "wasted_tokens": finding.wasted_tokens or None,
        "why": finding.rule.why,
        "fix": finding.rule.fix,
    }
