"""Round trips as a table: one for each quota, in time order."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

import numpy as np
import pandas as pd

from turntape.analysis.limits.report import Scope
from turntape.analysis.limits.rules import MINUTE_S, Floats, Rule, provider_of
from turntape.model import TripSummary

NONE = -1  # in a column that names another row
SIZES = ["prompt", "cached", "max_tokens", "output", "latency_s"]

# A profile's prefix, such as `us.`, stays: each has a quota of its own.
_MODEL_WRAPPING = re.compile(r"^arn:.*:(foundation-model|inference-profile)/|^(.*/)?models/")


def by_scope(trips: Iterable[TripSummary]) -> dict[Scope, list[TripSummary]]:
    spelt = defaultdict(list)
    for trip in trips:
        spelt[trip.api, trip.host, trip.account, trip.region, trip.model].append(trip)
    accounts = defaultdict(set)
    for _, host, account, _, _ in spelt:
        if account:
            accounts[host].add(account)
    scopes = defaultdict(list)
    for (api, host, account, region, model), members in spelt.items():
        if len(accounts[host]) == 1:  # The proxy does not see the account that a log names.
            (account,) = accounts[host]
        scope = Scope(
            provider=provider_of(api, host),
            model=model and _MODEL_WRAPPING.sub("", unquote(model)),
            host=host,
            account=account,
            region=region,
        )
        scopes[scope].extend(members)
    return scopes


def table(trips: Sequence[TripSummary]) -> pd.DataFrame:
    """Indexed by position in `trips`. Within one second, the calls that passed come first."""
    usages = [trip.usage for trip in trips]
    position: dict[str | None, int] = {trip.id: index for index, trip in enumerate(trips)}
    frame = pd.DataFrame(
        {
            "parent": np.array([position.get(trip.parent, NONE) for trip in trips]),
            "retry_of": np.array([position.get(trip.retry_of, NONE) for trip in trips]),
            "at": _column([trip.started.timestamp() if trip.started else None for trip in trips]),
            "passed": np.array([trip.error is None for trip in trips], dtype=bool),
            "prompt": _column([usage.input_tokens for usage in usages]),
            "cached": _column([usage.cache_read_tokens or 0 for usage in usages]),
            "output": _column([usage.output_tokens for usage in usages]),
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
