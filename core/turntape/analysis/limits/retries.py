"""Group each refusal with the other tries of the same call."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import msgspec
import numpy as np
import pandas as pd

from turntape.analysis.limits.attempts import Attempt
from turntape.analysis.limits.report import Retries
from turntape.analysis.limits.traffic import NONE

_LONGEST_BACK_OFF_S = 30
_STORM = 5


class _Chain(msgspec.Struct, gc=False):
    """The tries of one call, found from the last one back."""

    call: int
    head_at: float  # its earliest try so far
    floor_at: float  # it cannot have been tried before its parent ended
    spare: int  # further tries that fit in the second of `head_at`


def calls_of(frame: pd.DataFrame, trips: Sequence[Attempt]) -> np.ndarray:
    """For each row, a number that the tries of one call share."""
    rows = frame.sort_index()
    retry_of, passed = rows["retry_of"].to_numpy(), rows["passed"].to_numpy()
    call = np.where((retry_of != NONE) & ~passed[retry_of], retry_of, rows.index)
    if any(trip.is_bodiless for trip in trips):
        _guess_calls(frame, trips, call)
    return call[frame.index]


def _guess_calls(frame: pd.DataFrame, trips: Sequence[Attempt], call: np.ndarray) -> None:
    """Give each bodiless refusal to a call of the same caller that came soon after it.

    A call that carries tool results is preferred: nothing but a refusal makes it late.
    """
    ended = (frame["at"] + frame["latency_s"] // 1).sort_index().tolist()
    timed = frame[frame["at"].notna()][::-1]
    chains: dict[str | None, list[deque[_Chain]]] = defaultdict(lambda: [deque(), deque(), deque()])
    for index, at, parent in timed[["at", "parent"]].itertuples(name=None):
        trip = trips[index]
        mid_turn, new_turn, never_passed = queues = chains[trip.caller]
        if trip.error is None:
            floor_at = -math.inf if parent == NONE else ended[parent]
            follows = parent != NONE and trips[parent].turn == trip.turn
            (mid_turn if follows else new_turn).append(_Chain(index, at, floor_at, 1))
        elif trip.is_bodiless:
            for queue in queues:
                if chain := _extend(queue, at, spare=int(queue is not never_passed)):
                    call[index] = call[chain.call]
                    break
            else:
                never_passed.append(_Chain(index, at, -math.inf, 0))


def _extend(queue: deque[_Chain], at: float, spare: int) -> _Chain | None:
    """Put a try before the chain whose head is furthest off. Those out of reach are dropped."""
    while queue and (queue[0].head_at - at > _LONGEST_BACK_OFF_S or queue[0].floor_at > at):
        queue.popleft()
    if not queue or (queue[0].head_at == at and not queue[0].spare):
        return None
    chain = queue.popleft()
    chain.spare = chain.spare - 1 if chain.head_at == at else spare
    chain.head_at = at
    queue.append(chain)
    return chain


def summarise(frame: pd.DataFrame, *, guessed: bool) -> Retries:
    """`frame` holds every try of the calls that were refused."""
    calls = frame.groupby("call").agg(
        tries=("passed", "size"), passes=("passed", "sum"), first=("at", "min"), last=("at", "max")
    )
    lost_s = (calls["last"] - calls["first"]).fillna(0)
    return Retries(
        calls=len(calls),
        retries=len(frame) - len(calls),
        never_passed=int((calls["passes"] == 0).sum()),
        storms=int((calls["tries"] - calls["passes"] >= _STORM).sum()),
        most_tries=int(calls["tries"].max()),
        lost_s=round(float(lost_s.sum()), 3),
        longest_s=round(float(lost_s.max()), 3),
        guessed=guessed,
    )


def demand_of(frame: pd.DataFrame) -> pd.DataFrame:
    """Each call once, at the time it would have come had nothing been refused.

    That is its first try, brought forward by the time that its ancestors lost.
    """
    if frame["passed"].all():
        return frame
    first_at = frame.groupby("call")["at"].transform("min")
    rows = frame.assign(at=first_at, lost_s=frame["at"] - first_at)
    calls = rows.sort_values("passed", ascending=False, kind="stable").drop_duplicates("call")
    late_s: dict[int, float] = {}
    for index, parent, lost_s in calls[["parent", "lost_s"]].itertuples(name=None):
        late_s[index] = late_s.get(parent, 0) + lost_s
    at = calls["at"] - calls["parent"].map(late_s).fillna(0)
    return calls.assign(at=at, passed=True).sort_values("at", kind="stable")
