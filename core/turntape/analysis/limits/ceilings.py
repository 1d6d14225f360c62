"""The limits that someone has stated. The user outranks the provider."""

from collections.abc import Iterable, Mapping

from turntape.analysis.limits.classify import Stated
from turntape.analysis.limits.hints import limits_in
from turntape.analysis.limits.report import Limit, LimitSource
from turntape.analysis.limits.rules import Ceilings, Dimension, Provider


def in_responses(
    provider: Provider, headers: Mapping[str, str], refusals: Iterable[Stated]
) -> Ceilings:
    """A refusal names the very limit that was met, so it outranks the headers."""
    limits = limits_in(headers, provider)
    for said in refusals:
        if said.limit and (said.cause == "requests" or said.cause == "tokens"):
            limits[said.cause] = said.limit
    return limits


def first_known(sources: Mapping[LimitSource, Ceilings]) -> dict[Dimension, Limit]:
    limits: dict[Dimension, Limit] = {}
    for source, ceilings in sources.items():
        for dimension, value in ceilings.items():
            if value and dimension not in limits:
                limits[dimension] = Limit(dimension=dimension, source=source, low=value, high=value)
    return limits
