"""Group each refusal with the other tries of the same call."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

import msgspec
import numpy as np
import pandas as pd

from turntape.analysis.limits.report import Retries
from turntape.model import TripSummary

_LONGEST_BACK_OFF_S = 30
_STORM = 5


class _Chain(msgspec.Struct, gc=False):
    """The tries of one call, found from the last one back."""

    call: int
    head_at: float  # its earliest try so far
    floor_at: float  # it cannot have been tried before its parent ended
    spare: int  # further tries that fit in the second of `head_at`


def is_bodiless(trip: TripSummary) -> bool:
    return trip.conversation is None and trip.error is not None and trip.error.message is None


def calls_of(frame: pd.DataFrame, trips: Sequence[TripSummary]) -> np.ndarray:
    """For each row, a number that the tries of one call share."""
    call = np.arange(len(trips))
    if not frame["passed"].all():
        position = {trip.id: index for index, trip in enumerate(trips)}
        for index, trip in enumerate(trips):
            first = position.get(trip.retry_of) if trip.retry_of else None
            if first is not None and trips[first].error:
                call[index] = first
        if any(map(is_bodiless, trips)):
            _guess_calls(frame, trips, position, call)
    return call[frame.index]


def _guess_calls(
    frame: pd.DataFrame, trips: Sequence[TripSummary], position: dict[str, int], call: np.ndarray
) -> None:
    """Give each bodiless refusal to a call of the same caller that came soon after it.

    A call that carries tool results is preferred: nothing but a refusal makes it late.
    """
    ended = (frame["at"] + frame["latency_s"] // 1).sort_index().tolist()
    timed = frame["at"].dropna()[::-1]
    chains: dict[str | None, list[deque[_Chain]]] = defaultdict(lambda: [deque(), deque(), deque()])
    for index, at in zip(timed.index.tolist(), timed.tolist(), strict=True):
        trip = trips[index]
        mid_turn, new_turn, never_passed = queues = chains[trip.caller]
        if trip.error is None:
            parent = position.get(trip.parent) if trip.parent else None
            floor_at = -math.inf if parent is None else ended[parent]
            follows = parent is not None and trips[parent].turn == trip.turn
            (mid_turn if follows else new_turn).append(_Chain(index, at, floor_at, 1))
        elif is_bodiless(trip):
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


def first_tries(frame: pd.DataFrame) -> pd.DataFrame:
    """The demand: each call once, at the time of its first try, with the size that passed."""
    first_at = frame.groupby("call")["at"].transform("min")
    calls = frame.assign(at=first_at).sort_values("passed", ascending=False, kind="stable")
    return calls.drop_duplicates("call").sort_values("at", kind="stable").assign(passed=True)
