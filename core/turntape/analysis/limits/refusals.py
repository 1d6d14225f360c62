"""Each refused call: what it says for itself, and what the traffic before it adds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

import pandas as pd

from turntape.analysis.limits.attempts import Attempt
from turntape.analysis.limits.classify import A_FEW_MINUTES_S, Stated, classify
from turntape.analysis.limits.inference import Fit
from turntape.analysis.limits.report import PER_MINUTE, Cause, Refusal
from turntape.analysis.limits.rules import MINUTE_S, Provider
from turntape.model import Capture, Failure

type Captures = Callable[[str], Sequence[Capture]]

_LONGEST_BODY = 16_000
_LONGEST_FULL_S = 1.5 * MINUTE_S


def read_stated(trip: Attempt, error: Failure, provider: Provider, captures: Captures) -> Stated:
    if trip.is_bodiless:
        return _by_code(provider, trip.status, error)
    headers: dict[str, str] = {}
    body = b""
    for capture in captures(trip.id):
        headers |= capture.response_headers
        if capture.status != 200:  # The rest of a stream is the model's own words.
            body = body or capture.response_body or b""
    return classify(
        provider, trip.status, error, headers, body[:_LONGEST_BODY].decode(errors="replace")
    )


@lru_cache(maxsize=64)
def _by_code(provider: Provider, status: int | None, error: Failure) -> Stated:
    return classify(provider, status, error, {}, "")


def refusals(
    frame: pd.DataFrame, trips: Sequence[Attempt], stated: Mapping[int, Stated], fit: Fit | None
) -> Iterator[Refusal]:
    """In time order. `frame` has the `call` of each row."""
    tries = frame.assign(position=frame.index).groupby("call")[["position", "at", "passed"]]
    final = tries.transform("last")
    rows = frame.assign(
        first=tries.transform("first")["position"],
        last=final["position"],
        recovered=final["passed"] & (final["at"] - frame["at"] <= A_FEW_MINUTES_S),
    )
    rows = rows[rows["reported"]]
    inferred = dict(_inferred(fit)) if fit else {}
    stalled = set(stall(frame).index)
    for index, first, last, recovered in rows[["first", "last", "recovered"]].itertuples(name=None):
        trip, said = trips[index], stated[index]
        guessed = trip.is_bodiless
        cause, helps, evidence = said.cause, said.waiting_helps, said.evidence
        if index in inferred:
            cause, reason = inferred[index]
            helps, evidence = helps is not False, f"{evidence}; {reason}"
        elif cause == "unknown":
            helps = True if helps is None and recovered else helps
            if guessed:
                evidence += "; the log gives no reason"
            if recovered:
                evidence += "; a later try passed"
        if helps and index in stalled and cause in PER_MINUTE:
            helps = None
        yield Refusal(
            round_trip=trip.id,
            cause=cause,
            waiting_helps=helps,
            retry_after_s=said.retry_after_s,
            inferred=index in inferred,
            evidence=evidence,
            started=trip.started,
            first_try=trips[first].id,
            conversation=trip.conversation or trips[last].conversation,
            guessed=guessed,
        )


def stall(frame: pd.DataFrame) -> "pd.Series[float]":
    """The times of the refusals after the last call that passed, if they outlast a minute's quota.

    A quota of zero, or a day's, looks like a full one until it stays full.
    """
    last_passed = frame["at"][frame["passed"]].max()
    times: pd.Series[float] = frame["at"][
        frame["cause"].isin(PER_MINUTE) & ~(frame["at"] <= last_passed)
    ].dropna()
    gaps = times.diff()
    runs_s = gaps.where(gaps <= MINUTE_S).groupby((gaps > MINUTE_S).cumsum()).sum()
    return times if runs_s.max() > _LONGEST_FULL_S else times[:0]


def _inferred(fit: Fit) -> Iterator[tuple[int, tuple[Cause, str]]]:
    for dimension, blamed in fit.blamed.items():
        if blamed.any():
            limit = fit.limits[dimension]
            kind = "an estimated limit" if limit.source == "estimate" else "a limit"
            against = f"{dimension} were in use, against {kind} of {limit.span} a minute"
            in_use = fit.in_use[dimension][blamed].tolist()
            for index, used in zip(fit.rows[blamed].tolist(), in_use, strict=True):
                yield index, (dimension, f"about {used:,.0f} {against}")
