"""How much of a limit was in use at each call. It is the simulator's arithmetic, on columns."""

import math
from collections.abc import Callable
from typing import Literal

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from turntape.analysis.limits.rules import LARGEST_LIMIT, MINUTE_S, Dimension, Floats, Mask, Rule
from turntape.analysis.limits.traffic import charges, clock

# Logs give whole seconds, and no clock is quite the provider's. So a load is known only between
# the least (-1) and the most (1) that it can have been; 0 takes the times as they stand.
type Lean = Literal[-1, 0, 1]

_BLUR_S = 0.5
_ROUNDING = 1e-3


class Charging(msgspec.Struct, frozen=True):
    """A rule, and whether a call in flight holds its whole reservation."""

    rule: Rule
    holds: bool = True


class Load:
    """One dimension of the timed calls in a table. Only those that passed use the quota."""

    def __init__(self, frame: pd.DataFrame, dimension: Dimension, charging: Charging) -> None:
        self._at = clock(frame)
        self._window = charging.rule.window
        self.passed: Mask = frame["passed"].to_numpy(bool)
        if dimension == "requests":
            self.asked = kept = np.ones(len(frame))
            flight_s = np.zeros(len(frame))
        else:
            self.asked, kept, flight_s = charges(frame, charging.rule)
        self.kept: Floats = kept * self.passed
        self._kept_before = _running(self.kept)
        self._extra = (self.asked - kept).clip(0) * self.passed * (flight_s > 0) * charging.holds
        self._ends = self._at + flight_s
        self._counted: dict[Lean, Floats] = {}

    def in_use(self, limit: float, lean: Lean = 0) -> Floats:
        """Just before each call. A bucket drains at a rate that depends on the `limit`."""
        drains = self._window == "bucket"
        if lean not in self._counted:
            self._counted[lean] = self._held(lean) + (0 if drains else self._in_window(lean))
        return self._counted[lean] + self._debt(limit, lean) if drains else self._counted[lean]

    def smallest_limit(self, lean: Literal[-1, 0]) -> int:
        """The lowest limit under which the calls that passed do pass."""
        asked = self.asked
        if lean:  # Of calls in one instant any may have been the last, with the least to ask.
            follows = np.diff(self._at, prepend=-math.inf) < _BLUR_S
            asked = np.where(follows, np.minimum(asked, self.kept), asked)

        def peak(limit: float) -> float:
            return float((self.in_use(limit, lean) + asked)[self.passed].max(initial=1))

        if self._window != "bucket":
            return math.ceil(peak(0) - _ROUNDING)
        return lowest(lambda limit: peak(limit) <= limit + _ROUNDING, 1)

    def overflows(self, limit: int, asked: Floats) -> Mask:
        """Where a call that asked this much may have found no room."""
        return self.in_use(limit, 1) + asked > limit + _ROUNDING

    def _earlier(self, lean: Lean) -> NDArray[np.intp]:
        """How many calls came before each."""
        if lean > 0:
            return np.asarray(np.searchsorted(self._at, self._at + _BLUR_S, "right"))
        return np.arange(len(self._at))

    def _in_window(self, lean: Lean) -> Floats:
        length_s = self._at % MINUTE_S + _ROUNDING if self._window == "fixed" else MINUTE_S
        expired = np.searchsorted(self._at, self._at - length_s - lean * _BLUR_S, "right")
        used: Floats = (self._kept_before[self._earlier(lean)] - self._kept_before[expired]).clip(0)
        return used

    def _debt(self, limit: float, lean: Lean) -> Floats:
        """The most that came in since any earlier call, less what has drained since."""
        refill_per_s = limit / MINUTE_S
        balance = self._kept_before[:-1] - refill_per_s * self._at
        lowest_yet = np.minimum.accumulate(np.where(self.passed, balance, math.inf))
        blur = lean * 2 * _BLUR_S * refill_per_s
        debt: Floats = (balance - np.append(math.inf, lowest_yet[:-1]) + blur).clip(0)
        return debt

    def _held(self, lean: Lean) -> Floats:
        if not self._extra.any():
            return np.zeros(len(self._at))
        order = np.argsort(self._ends)
        ended = np.searchsorted(self._ends[order], self._at - lean * 2 * _BLUR_S, "right")
        started = _running(self._extra)[self._earlier(lean)]
        held: Floats = (started - _running(self._extra[order])[ended]).clip(0)
        return held


def lowest(holds: Callable[[int], bool], start: int) -> int:
    """The lowest limit from `start` for which something holds that then holds for all above."""
    low, high = start, start
    while high < LARGEST_LIMIT and not holds(high):
        low, high = high + 1, high * 4
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low


def _running(amounts: Floats) -> Floats:
    return np.append(0, np.cumsum(amounts))
