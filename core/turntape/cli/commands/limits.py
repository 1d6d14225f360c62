"""`turntape limits`: why calls were refused, and what would fit."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from turntape.analysis.limits.rules import LARGEST_LIMIT, LimitsConfig
from turntape.cli.output import console, print_json_lines, warn
from turntape.cli.reading import Reading, json_option, reading_options
from turntape.config import section
from turntape.filters import Filters
from turntape.model import TripSummary

if TYPE_CHECKING:
    from turntape.store import Store

_LIMIT = re.compile(r"(\d{1,3}(?:[,_]\d{3}){1,4}|\d{1,13})|(\d{1,9}(?:\.\d{1,3})?) ?([km])")


class PerMinute(click.ParamType[int]):
    """A limit as consoles show it: 200000, 200,000 or 200k."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        limit = 0
        if found := _LIMIT.fullmatch(str(value).strip().lower()):
            whole, scaled, unit = found.groups()
            scale = 1_000 if unit == "k" else 1_000_000
            limit = int(whole.replace(",", "")) if whole else round(float(scaled) * scale)
        if not 0 < limit <= LARGEST_LIMIT:
            self.fail(
                f"{value!r} is no limit. Give a positive whole number, such as 120 or 200k, "
                "or leave the option out to have the limit estimated.",
                param,
                ctx,
            )
        return limit


@click.command("limits")
@click.option("--rpm", type=PerMinute(), help="The limit on requests a minute, for each model.")
@click.option("--tpm", type=PerMinute(), help="The limit on tokens a minute, for each model.")
@click.option("--service-quotas", is_flag=True, help="Ask AWS Service Quotas for Bedrock's limits.")
@click.option("--full", is_flag=True, help="Show every model, incident and what-if.")
@json_option
@reading_options
def command(
    reading: Reading,
    rpm: int | None,
    tpm: int | None,
    service_quotas: bool,
    full: bool,
    as_json: bool,
) -> None:
    """Explain why calls were refused, and what would fit.

    Limits that are not given come from the config, then from the provider's responses, or are
    estimated from where refusals began.
    """
    from turntape.analysis.limits import diagnose
    from turntape.analysis.limits.rows import report_rows
    from turntape_recorder.service_quotas import ServiceQuotas
    from turntape_viewer.text.limits import report_lines

    config = section("limits", LimitsConfig)
    # Other callers, and calls that did not fail, use up the same quota.
    wanted = reading.filters
    load = Filters(since=wanted.since, until=wanted.until, model=wanted.model)
    with reading.open() as store:
        report = diagnose(
            store.summaries(load),
            store.round_trip,
            store.captures,
            rpm=rpm,
            tpm=tpm,
            config=config,
            published=ServiceQuotas(reading.profile, warn).limits if service_quotas else None,
            about=None if wanted == load else _among(store, wanted),
        )
    if as_json:
        print_json_lines(report_rows(report))
    else:
        screen = console()
        for line in report_lines(report, screen.width, full=full):
            screen.print(line.text, soft_wrap=True)


def _among(store: "Store", filters: Filters) -> Callable[[TripSummary], bool]:
    ids = {trip.id for trip in store.summaries(filters)}
    return lambda trip: trip.id in ids
