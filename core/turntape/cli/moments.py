"""Times as people type them on a command line."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import click

# Months and milliseconds start as minutes do, and many tools write months as M.
_AGO = re.compile(
    r"(\d{1,5})\s*(?!mo|ms|mth|mil|(?-i:M\b))([smhdw])[a-z]*(?:\s+ago)?", re.IGNORECASE
)
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?")
_SHORT_HOUR = re.compile(r"(?<=\d[ Tt])(?=\d:)")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Moment(click.ParamType[datetime]):
    """A date or time, in UTC unless it names a zone, or a span back from now."""

    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        text = str(value).strip()
        if ago := _AGO.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2].lower()]: int(ago[1])})
        iso = _YEAR_FIRST.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text)
        iso = _SHORT_HOUR.sub("0", iso, count=1)
        try:
            moment = datetime.fromisoformat(iso.upper().removesuffix(" UTC"))
        except ValueError:
            self.fail(
                f"{text!r} is no time that can be read one way only. Put the year first, as in "
                "2026-03-02 or 2026-03-02T09:30+09:00, or give a span such as 30m, 2h or 7d.",
                param,
                ctx,
            )
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
