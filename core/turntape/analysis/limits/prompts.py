"""What the prompts are made of, estimated from a sample of them."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from turntape.analysis.limits.report import Parts
from turntape.model import RoundTrip
from turntape.tokens import Estimator

RESULT_CAP_TOKENS = 1_000


class Makeup(msgspec.Struct, frozen=True, kw_only=True):
    """Shares of the sampled prompts."""

    parts: Parts
    unused_tools: tuple[str, ...]  # offered, and called nowhere in the sample
    unused_share: float
    over_cap_share: float  # what tool results hold beyond the cap


def evenly[T](items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def makeup(sample: Sequence[RoundTrip], estimator: Estimator) -> Makeup | None:
    total = system = results = over_cap = 0
    tools: Counter[str] = Counter()
    called = {call.name for trip in sample if trip.reply for call in trip.reply.tool_calls}
    for request in (trip.request for trip in sample if trip.request):
        total += estimator.request(request)
        system += sum(map(estimator.part, request.system))
        for tool in request.tools:
            tools[tool.name] += estimator.tool(tool)
            if tool.built_in:  # The provider runs it, so its calls are not seen.
                called.add(tool.name)
        for message in request.messages:
            called.update(call.name for call in message.tool_calls)
            for size in map(estimator.part, message.tool_results):
                results += size
                over_cap += max(0, size - RESULT_CAP_TOKENS)
    if not total:
        return None
    unused = tuple(name for name in tools if name not in called)
    return Makeup(
        parts=Parts(
            system=system / total,
            tools=tools.total() / total,
            tool_results=results / total,
            messages=(total - system - tools.total() - results) / total,
        ),
        unused_tools=unused,
        unused_share=sum(tools[name] for name in unused) / total,
        over_cap_share=over_cap / total,
    )
