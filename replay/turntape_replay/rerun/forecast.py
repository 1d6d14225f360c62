"""What a rerun would use, if the model does as it did. Nothing is sent."""

import msgspec

from turntape import prices
from turntape.analysis.turn_paths import turn_paths
from turntape.tokens import Estimator
from turntape_replay.rerun.options import Options
from turntape_replay.rerun.preparing import Preparer, is_rerunnable
from turntape_replay.rerun.results import Subject


class Forecast(msgspec.Struct, kw_only=True):
    tape: str
    round_trips: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0  # at list price, with nothing cached; None: a price is unknown


def forecast(subject: Subject, options: Options, estimator: Estimator) -> Forecast:
    total, times = Forecast(tape=subject.name), options.repeat
    for conversation in subject.tape.conversations:
        preparer = Preparer(conversation, options, estimator)
        for turn in filter(is_rerunnable, turn_paths(conversation)):
            for trip in turn.round_trips:
                api = preparer.api_for(trip)
                request = preparer.request(trip, api)
                usage = preparer.estimate(trip, request)
                cost = prices.cost(request.model, usage, api=api)
                total.round_trips += times
                total.input_tokens += times * (usage.input_tokens or 0)
                total.output_tokens += times * (usage.output_tokens or 0)
                total.cost = (
                    None if cost is None or total.cost is None else total.cost + times * cost
                )
    return total
