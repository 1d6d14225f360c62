"""The first lines: what happened, whether waiting helps, and what to do."""

from collections import Counter
from collections.abc import Iterator, Sequence

from turntape.analysis.limits.report import Cause, LimitsReport, QuotaReport, Refusal
from turntape.display import plural
from turntape_viewer.text.limits import words
from turntape_viewer.text.limits.lines import Line, line


def verdict(report: LimitsReport) -> Iterator[Line]:
    """The count is of all models. The rest is about the one in most trouble."""
    worst, *others = report.quotas
    attempts = sum(quota.attempts for quota in report.quotas)
    if not worst.refusals:
        calls = "The 1 call was not" if attempts == 1 else f"None of {attempts:,} calls was"
        yield line(f"{calls} refused.", "bold green")
        yield line(headroom(worst))
        return
    refused = [refusal for quota in report.quotas for refusal in quota.refusals]
    models = 1 + sum(bool(quota.refusals) for quota in others)
    where = f", on {models} models" if models > 1 else ""
    count = f"{len(refused):,} of {plural(attempts, 'call')} {words.was(len(refused))} refused"
    yield line(f"{count}{where}: {causes(refused)}.", "bold red", worst.refusals[0].round_trip)
    cause = main_cause(worst.refusals)
    is_uniform = all(main_cause(each.refusals) == cause for each in others if each.refusals)
    subject = "" if is_uniform else f"For {worst.scope.model or 'the first model'}: "
    limit = _limit(worst, cause, of_many=models > 1 and is_uniform)
    yield line(f"{subject}{waiting(worst.refusals)}.{limit}")
    yield line(f"{'Next' if cause == 'unknown' else 'Fix'}: {remedy(worst)}.")


def main_cause(refusals: Sequence[Refusal]) -> Cause:
    return Counter(refusal.cause for refusal in refusals).most_common(1)[0][0]


def causes(refusals: Sequence[Refusal]) -> str:
    counts = Counter(refusal.cause for refusal in refusals).most_common()
    inferred = {refusal.cause for refusal in refusals if refusal.inferred}
    named = [
        f"{words.CAUSES[cause]} ({', '.join(marks)})" if marks else words.CAUSES[cause]
        for cause, count in counts[:2]
        for marks in [[f"{count:,}"] * (len(counts) > 1) + ["inferred"] * (cause in inferred)]
    ]
    more = [plural(len(counts) - 2, "other cause")] if len(counts) > 2 else []
    return ", ".join(named + more)


def waiting(refusals: Sequence[Refusal]) -> str:
    """For the main cause."""
    cause = main_cause(refusals)
    typical = [refusal for refusal in refusals if refusal.cause == cause]
    helps = Counter(refusal.waiting_helps for refusal in typical).most_common(1)[0][0]
    stated = [each.retry_after_s for each in typical if each.retry_after_s is not None]
    if helps and stated:
        most = "up to " if len(set(stated)) > 1 else ""
        return f"Waiting helps: the provider asks for {most}{words.duration(max(stated))}"
    if helps and cause in ("requests", "tokens"):
        return "Waiting up to a minute helps"
    return "Waiting usually helps" if helps and cause == "overloaded" else words.WAITING[helps]


def remedy(quota: QuotaReport) -> str:
    cause = main_cause(quota.refusals)
    if cause in ("requests", "tokens") and quota.what_ifs:
        return ", or ".join(each.description for each in quota.what_ifs[:2] if not each.refused)
    return words.REMEDIES[cause]


def headroom(quota: QuotaReport) -> str:
    if quota.headroom:
        tightest = max(quota.headroom, key=lambda each: each.peak / each.limit)
        share = tightest.peak / tightest.limit
        use = (
            f"The busiest minute used {tightest.peak:,} of {tightest.limit:,} "
            f"{tightest.dimension} ({share:.0%})"
        )
        if share > 1:
            return f"{use}: there is no headroom, and that limit would have refused calls."
        return f"{use}: " + (
            f"headroom for {1 / share:,.1f} times the load."
            if share < 0.95
            else "almost no headroom."
        )
    if quota.demand is None:
        return "Headroom is not known, since the calls have no recorded times."
    tokens = f" and {quota.demand.peak_tpm:,} tokens" if quota.demand.peak_tpm else ""
    return (
        f"The busiest minute had {plural(quota.demand.peak_rpm, 'request')}{tokens}. "
        "Give --rpm or --tpm to see the headroom."
    )


def _limit(quota: QuotaReport, cause: Cause, *, of_many: bool) -> str:
    limit = quota.limit(cause)
    if limit is None:
        return ""
    subject = "The worst-hit model's limit" if of_many else "The limit"
    return f" {subject} is {words.limit(limit)} a minute."
