"""Put the sizes, changes and items of one conversation together."""

import msgspec

from turntape import prices, tokens
from turntape.analysis.growth.changes import cache_break, change
from turntape.analysis.growth.items import list_items
from turntape.analysis.growth.prompts import Prompt, Prompts
from turntape.analysis.growth.results import Growth, Split, TripGrowth, TurnGrowth
from turntape.analysis.growth.sizing import Sizer
from turntape.model import Conversation, RoundTrip, Turn
from turntape.tokens import Estimator


def measure_growth(
    conversation: Conversation, estimator: Estimator | None = None, *, priced: bool = True
) -> Growth:
    """Without `priced`, items have no cost, and the slow price list is not loaded."""
    estimator = estimator or tokens.estimator()
    prompts = Prompts(conversation.round_trips)
    sizer = Sizer(prompts.by_trip.values(), estimator)
    turns: list[TurnGrowth] = []
    latest: dict[int, TurnGrowth] = {}  # by number, which a branch repeats
    for turn in conversation.turns:
        trips = [_trip(trip, prompts.by_trip.get(trip.id), sizer) for trip in turn.round_trips]
        latest[turn.number] = _turn(turn, trips, latest.get(turn.number - 1), estimator)
        turns.append(latest[turn.number])
    rates = {
        prompts.by_trip[each.trip.id]: _input_rate(each.trip) if priced else None
        for turn in turns
        for each in turn.trips
        if each.split and each.split.total and each.counts
    }
    items = list_items(prompts, rates, sizer.unseen, estimator)
    return Growth(turns=tuple(turns), items=tuple(items), estimator=estimator.name)


def _trip(trip: RoundTrip, prompt: Prompt | None, sizer: Sizer) -> TripGrowth:
    if prompt is None:
        return TripGrowth(trip=trip, split=None, increase=None)
    before = prompt.parent.trip.usage.input_tokens if prompt.parent else None
    altered = change(prompt)
    return TripGrowth(
        trip=trip,
        split=sizer.splits[prompt],
        increase=_increase(before, trip.usage.input_tokens),
        change=altered,
        cache_break=cache_break(prompt, altered),
    )


def _turn(
    turn: Turn, trips: list[TripGrowth], before: TurnGrowth | None, estimator: Estimator
) -> TurnGrowth:
    counted = [each for each in trips if each.counts]
    total = sum(_tokens_used(each, estimator) for each in counted) or None
    return TurnGrowth(
        turn=turn,
        trips=tuple(trips),
        split=sum((each.split for each in counted if each.split), Split()),
        total=total,
        estimated=any(each.estimated or each.trip.usage.output_tokens is None for each in counted),
        increase=_increase(before.total if before else None, total),
    )


def _tokens_used(growth: TripGrowth, estimator: Estimator) -> int:
    usage, reply = growth.trip.usage, growth.trip.reply
    written = usage.output_tokens
    if written is None:
        written = sum(map(estimator.part, reply.parts)) if reply else 0
    return (growth.split.total if growth.split else usage.input_tokens or 0) + written


def _increase(before: int | None, now: int | None) -> int | None:
    return None if before is None or now is None else now - before


def _input_rate(trip: RoundTrip) -> float | None:
    """What one input token cost on average, cached or not."""
    if not trip.usage.input_tokens:
        return None
    cost = prices.trip_cost(trip, msgspec.structs.replace(trip.usage, output_tokens=0))
    return None if cost is None else cost / trip.usage.input_tokens
