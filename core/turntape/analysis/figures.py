"""What turns took, in a form that can be compared between two runs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import msgspec

from turntape.analysis.turn_paths import TurnPath
from turntape.model import RoundTrip
from turntape.prices import trip_cost


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """Totals. Each is None unless every round trip gave it, since a part would mislead."""

    round_trips: float
    tokens: float | None
    cost: float | None  # US dollars
    latency_ms: float | None

    @classmethod
    def of(cls, turns: Iterable[TurnPath | None], per: int = 1) -> Self:
        trips = [trip for turn in turns if turn for trip in turn.round_trips[: len(turn.replies)]]

        def total(measure: Callable[[RoundTrip], float | None]) -> float | None:
            known = [value for trip in trips if (value := measure(trip)) is not None]
            if not trips or len(known) < len(trips):
                return None
            return sum(known) if per == 1 else sum(known) / per

        return cls(
            round_trips=total(lambda _: 1) or 0,
            tokens=total(tokens_of),
            cost=total(trip_cost),
            latency_ms=total(lambda trip: trip.latency_ms),
        )

    @classmethod
    def added_up(cls, figures: Sequence[Self]) -> Self:
        def total(values: list[float | None]) -> float | None:
            return None if None in values else sum(filter(None, values))

        return cls(
            round_trips=sum(each.round_trips for each in figures),
            tokens=total([each.tokens for each in figures]),
            cost=total([each.cost for each in figures]),
            latency_ms=total([each.latency_ms for each in figures]),
        )


def tokens_of(trip: RoundTrip) -> int | None:
    usage = trip.usage
    return None if usage.input_tokens is None else usage.input_tokens + (usage.output_tokens or 0)


def change(before: float | None, after: float | None, spell: Callable[[float], str]) -> str:
    """Such as "1,200 → 1,500 (+25%)". Blank where neither is known."""
    if before is None and after is None:
        return ""
    old, new = ("?" if value is None else spell(value) for value in (before, after))
    return old if old == new else f"{old} → {new}{percent_change(before, after)}"


def percent_change(before: float | None, after: float | None) -> str:
    """Such as " (+25%)". Blank where there is none, or it cannot be known."""
    if not before or after is None or after == before:
        return ""
    return f" ({after / before - 1:+.0%})"
