"""The attempts on one quota as a table, in time order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from turntape.analysis.limits.attempts import Attempt
from turntape.analysis.limits.rules import MINUTE_S, Floats, Rule

NONE = -1  # in a column that names another row
SIZES = ["prompt", "cached", "max_tokens", "output", "latency_s"]


def table(trips: Sequence[Attempt]) -> pd.DataFrame:
    """Indexed by position in `trips`. Within one second, the calls that passed come first."""
    position: dict[str | None, int] = {trip.id: index for index, trip in enumerate(trips)}
    frame = pd.DataFrame(
        {
            "parent": np.array([position.get(trip.parent, NONE) for trip in trips]),
            "retry_of": np.array([position.get(trip.retry_of, NONE) for trip in trips]),
            "at": _column([trip.started.timestamp() if trip.started else None for trip in trips]),
            "passed": np.array([trip.error is None for trip in trips], dtype=bool),
            "reported": np.array([trip.wanted and trip.error is not None for trip in trips]),
            "prompt": _column([trip.input_tokens for trip in trips]),
            "cached": _column([trip.cache_read_tokens or 0 for trip in trips]),
            "output": _column([trip.output_tokens for trip in trips]),
            "max_tokens": _column(
                [trip.max_tokens or (0 if trip.conversation else None) for trip in trips]
            ),
            "latency_s": _column([trip.latency_ms for trip in trips]) / 1000,
        }
    )
    return frame.sort_values(["at", "passed"], ascending=[True, False], kind="stable")


def with_sizes(frame: pd.DataFrame) -> pd.DataFrame:
    """A size that was not recorded, as of a refused call, is the median of those that passed."""
    sizes = frame[SIZES].where(frame["passed"], axis=0).assign(max_tokens=frame["max_tokens"])
    typical = sizes[frame["passed"]].quantile(0.5, interpolation="lower").fillna(0)
    return frame.assign(**{name: sizes[name].fillna(typical[name]) for name in SIZES})


def charges(frame: pd.DataFrame, rule: Rule) -> tuple[Floats, Floats, Floats]:
    """For each call: the tokens asked, the tokens kept, and the seconds in flight."""
    prompt, cached, max_tokens, output, latency_s = (frame[n].to_numpy(float) for n in SIZES)
    cached = np.minimum(cached, prompt)
    asked = rule.asked(prompt, cached, max_tokens)
    return asked, rule.kept(prompt, cached, max_tokens, output), latency_s.clip(0, MINUTE_S)


def clock(frame: pd.DataFrame) -> Floats:
    """Seconds from the start of the first call's minute, which keeps the sums exact."""
    at: Floats = frame["at"].to_numpy(float)
    return at - float(at[0] // MINUTE_S * MINUTE_S)


def _column(values: Sequence[float | None]) -> Floats:
    return np.array(values, dtype=float)
