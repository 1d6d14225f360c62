"""What every reading command shares: sources, filters, and the store behind them."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from turntape.cli.moments import Moment
from turntape.cli.output import warn
from turntape.display import plural
from turntape.filters import Filters
from turntape.home import default_store

if TYPE_CHECKING:
    from turntape.store import Store

type Command = Callable[..., Any]

PLACE = click.Path(readable=False)  # a path or a URL, which the shell completes as a file name

store_option = click.option(
    "--store",
    "store_path",
    type=click.Path(path_type=Path),
    default=default_store,
    envvar="TURNTAPE_STORE",
    callback=lambda _, __, path: path.expanduser(),  # A shell leaves the ~ in --store=~/logs.
    help="The store to use, instead of .turntape/ here. Also TURNTAPE_STORE.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
conversation_option = click.option(
    "-c",
    "--conversation",
    "conversation_id",
    metavar="ID",
    help="The id of the conversation or of any round trip in it, or the start of one.",
)

_OPTIONS = (
    click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=PLACE),
    click.option("--since", type=Moment(), help="From this time (UTC), or a span back: 2h, 7d."),
    click.option("--until", type=Moment(), help="Up to, not including, this time."),
    click.option("--model", help="Only models with this in their name."),
    click.option("--errors", is_flag=True, help="Only calls that failed."),
    click.option("--caller", help="Only callers with this in their name."),
    click.option("--tag", "tags", multiple=True, metavar="KEY[=VALUE]", help="Only this tag."),
    click.option("--grep", help="Only round trips that hold this text, in any letter case."),
    click.option("--profile", help="The AWS profile for s3:// and cloudwatch:// sources."),
    click.option("--tool-host", "tool_hosts", multiple=True, help="Keep this host's requests."),
    click.option("--strict", is_flag=True, help="Exit with 2 if any record cannot be read."),
    store_option,
)


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """What the user asked to read."""

    sources: tuple[str, ...]
    filters: Filters
    store_path: Path
    profile: str | None = None
    tool_hosts: tuple[str, ...] = ()
    strict: bool = False

    @contextmanager
    def open(self) -> Iterator["Store"]:
        """The user's store or, given sources, a temporary one that holds just them."""
        from turntape.cli.importing import read_sources
        from turntape.store import Store

        with Store.temporary() if self.sources else Store.open(self.store_path) as store:
            if self.sources:
                read_sources(self, store)
            store.link()  # An import may have been killed before it linked.
            if self.filters.since or self.filters.until:
                _explain_window(store, self.filters)
            yield store


def _explain_window(store: "Store", filters: Filters) -> None:
    """An empty result can look like a quiet hour, when the cause is a time zone or an old log."""
    first, last, untimed = store.span()
    if untimed:
        warn(f"--since and --until leave out {plural(untimed, 'round trip')} with no time.")
    window = Filters(since=filters.since, until=filters.until)
    if first and last and next(store.summaries(window), None) is None:
        span = f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"
        warn(f"No round trip started in that window. What was read runs from {span}.")


def reading_options(command: Command) -> Command:
    """Add SOURCE... and the shared options, and pass them on as one `reading` argument."""

    @functools.wraps(command)
    def with_reading(**values: Any) -> Any:
        filters = Filters(**{name: values.pop(name) for name in Filters.__struct_fields__})
        given = {name: values.pop(name) for name in Reading.__struct_fields__ if name in values}
        return command(reading=Reading(filters=filters, **given), **values)

    for option in reversed(_OPTIONS):
        option(with_reading)
    return with_reading
