"""The whole report: the verdict, the quota in most trouble, then a line or two on each other."""

from collections.abc import Iterator

from turntape.analysis.limits.report import LimitsReport, QuotaReport, Refusal
from turntape.display import one_line, plural
from turntape_viewer.text.limits import sections, verdict, words
from turntape_viewer.text.limits.chart import chart_lines
from turntape_viewer.text.limits.lines import BLANK, Line, labelled, line, wrapped

_WIDEST = 110
_SHARES = 3
_ERROR_CODES = 4
_OTHER_MODELS = 10


def report_lines(report: LimitsReport, width: int, *, full: bool = False) -> list[Line]:
    """`full` gives every model, incident and what-if."""
    width = min(width, _WIDEST)
    if not report.quotas:
        lines = list(wrapped([line("There is no call that passed or was refused.")], width))
    else:
        lines = list(wrapped(verdict.verdict(report), width))
    detailed = len(report.quotas) if full else 1
    for quota in report.quotas[:detailed]:
        lines += [BLANK, *_quota(quota, width, full=full, alone=len(report.quotas) == 1)]
    if others := report.quotas[detailed:]:
        lines += [BLANK, *labelled("Others", _others(others), width)]
    if report.other_errors:
        lines += [BLANK, *labelled("Errors", [_other_errors(report.other_errors)], width)]
    return lines


def refusal_lines(refusal: Refusal, width: int) -> list[Line]:
    """One refusal. The first line stands alone as a summary."""
    when = f"{words.moment(refusal.started)}  " if refusal.started else ""
    lines = [
        line(f"{when}{verdict.causes([refusal])}", "bold red", refusal.round_trip),
        line(f"{verdict.waiting([refusal])}."),
        line(refusal.evidence),
    ]
    if refusal.conversation:
        name = f"conversation {refusal.conversation[: words.SHORT_ID]}"
        whose = (
            f"Likely in {name}: a guess by caller and time." if refusal.guessed else f"In {name}."
        )
        lines.append(line(whose, target=refusal.conversation))
    return list(wrapped(lines, width))


def _quota(quota: QuotaReport, width: int, *, full: bool, alone: bool) -> Iterator[Line]:
    yield from wrapped([line(words.scope(quota.scope), "bold")], width)
    if full and not alone:
        yield from wrapped([_summary(quota)], width)
    if chart := quota.chart:
        title = f"{chart.dimension.capitalize()} {words.IN_USE[quota.window]}"
        yield from wrapped([line(title, "dim")], width)
        yield from chart_lines(chart, quota.limit(chart.dimension), width)
        yield BLANK
    yield from labelled("Evidence", sections.evidence(quota.refusals), width)
    yield from labelled("Limit", sections.limits(quota), width)
    for run in quota.incidents if full else quota.incidents[:1]:
        shares = len(run.conversations) + len(run.callers) if full else _SHARES
        yield from labelled("Incident", sections.incident(run, shares), width)
    if not full and len(quota.incidents) > 1:
        more = f"That is the largest of {len(quota.incidents):,} incidents; --full lists them all."
        yield from labelled("", [line(more, "dim")], width)
    yield from labelled("Retries", sections.retries(quota), width)
    yield from labelled("Capacity", sections.capacity(quota), width)
    yield from labelled("What if", sections.what_ifs(quota, full=full), width)
    yield from labelled("Demand", sections.demand(quota), width)
    yield from labelled("Notes", (line(note, "dim") for note in quota.notes), width)


def _other_errors(counts: dict[str, int]) -> Line:
    codes = [f"{count:,} × {one_line(code, 60)}" for code, count in counts.items()]
    listed = ", ".join(codes[:_ERROR_CODES]) + (", …" if len(codes) > _ERROR_CODES else "")
    return line(f"Other errors, which `turntape trips --errors` lists: {listed}")


def _others(quotas: tuple[QuotaReport, ...]) -> Iterator[Line]:
    for quota in quotas[:_OTHER_MODELS]:
        yield line(words.scope(quota.scope), "bold")
        yield _summary(quota)
    left = len(quotas) - _OTHER_MODELS
    yield line(f"--full shows each in detail{f', and {left:,} more' if left > 0 else ''}.", "dim")


def _summary(quota: QuotaReport) -> Line:
    if not quota.refusals:
        return line(f"{plural(quota.attempts, 'call')}, none refused. {verdict.headroom(quota)}")
    limit = verdict.limit_met(quota, verdict.main_cause(quota.refusals))
    return line(
        f"{len(quota.refusals):,} of {quota.attempts:,} refused: {verdict.causes(quota.refusals)}. "
        f"{verdict.waiting(quota.refusals)}.{limit}",
        target=quota.refusals[0].round_trip,
    )
