"""List prices and context windows, from the data that ships with genai-prices. Never online."""

import math
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from turntape.model import TripSummary, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


def cost(
    model: str | None,
    usage: Usage,
    *,
    api: str | None = None,
    host: str | None = None,
    when: datetime | None = None,
    round_trips: int = 1,
) -> float | None:
    """US dollars, or None when the price or the counts are unknown.

    Long prompts can have a dearer rate, so give `round_trips` when `usage` is a total.
    """
    if not model or (usage.input_tokens is None and usage.output_tokens is None):
        return None
    info = _find(model, api, host)
    if info is None:
        return None
    prompt = usage.input_tokens or 0
    rates = _rates(info.get_prices(when or datetime.now(UTC)), prompt / max(round_trips, 1))
    if "input_mtok" not in rates:
        return None
    # genai-prices can do this sum, but takes twenty times as long, which a month of logs shows.
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    millionths = (
        max(prompt - read - written, 0) * rates["input_mtok"]
        + read * rates.get("cache_read_mtok", rates["input_mtok"])
        + written * rates.get("cache_write_mtok", rates["input_mtok"])
        + (usage.output_tokens or 0) * rates.get("output_mtok", 0)
        + round_trips * 1_000 * rates.get("requests_kcount", 0)
    )
    return round(millionths / 1_000_000, 12)


def trip_cost(trip: TripSummary, usage: Usage | None = None) -> float | None:
    """The cost of a round trip, or of some other `usage` at its prices."""
    return cost(trip.model, usage or trip.usage, api=trip.api, host=trip.host, when=trip.started)


def context_window(model: str | None) -> int | None:
    info = _find(model, None, None) if model else None
    return info.context_window if info else None


def dollars(amount: float | None) -> str:
    """To the cent, or to two digits if that is finer. An unknown amount is blank."""
    if amount is None:
        return ""
    decimals = 1 - math.floor(math.log10(amount)) if amount > 0 else 0
    return f"${amount:,.{max(decimals, 2)}f}"


@lru_cache(maxsize=1024)
def _find(model: str, api: str | None, host: str | None) -> "ModelInfo | None":
    """A known host decides whose price applies. Behind any other, the model's name does."""
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    providers: list[str | None]
    try:
        providers = [prices.find_provider(None, None, f"https://{host}/").id]
    except LookupError:
        providers = ["aws"] if (api or "").startswith("bedrock") else [None, "aws"]
    for provider in providers:
        try:
            _, info = prices.find_provider_model(
                model.removeprefix("models/"), None, provider, None
            )
        except LookupError:
            continue
        return info
    return None


def _rates(price: "ModelPrice", prompt_tokens: float) -> dict[str, float]:
    rates = {}
    for name, rate in vars(price).items():
        if hasattr(rate, "tiers"):
            passed = [tier.price for tier in rate.tiers if prompt_tokens > tier.start]
            rate = passed[-1] if passed else rate.base
        if rate is not None:
            rates[name] = float(rate)
    return rates
