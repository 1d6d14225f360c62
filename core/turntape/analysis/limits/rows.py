"""A report as the lines of `limits --json`."""

from collections.abc import Iterator

from msgspec import to_builtins

from turntape.analysis.limits.report import LimitsReport, QuotaReport
from turntape.jsonvalue import JsonObject


def report_rows(report: LimitsReport) -> Iterator[JsonObject]:
    for quota in report.quotas:
        scope = to_builtins(quota.scope)
        for kind, finding in _findings(quota):
            if finding:
                yield {"type": kind, **to_builtins(finding), **scope}


def _findings(quota: QuotaReport) -> Iterator[tuple[str, object]]:
    yield from (("failure", refusal) for refusal in quota.refusals)
    yield from (("limit", limit) for limit in quota.limits)
    yield "capacity", quota.capacity
    totals = {"attempts": quota.attempts, "refused": len(quota.refusals), "window": quota.window}
    turn = {f"{name}_per_turn": value for name, value in to_builtins(quota.turn or {}).items()}
    yield "load", totals | turn | to_builtins(quota.demand or {})
    yield from (("headroom", headroom) for headroom in quota.headroom)
    yield from (("incident", incident) for incident in quota.incidents)
    yield "retries", quota.retries
    yield "simulation", quota.simulation
    yield from (("what_if", what_if) for what_if in quota.what_ifs)
    yield "smallest_quota", quota.smallest_quota
    yield from (("note", {"message": note}) for note in quota.notes)
