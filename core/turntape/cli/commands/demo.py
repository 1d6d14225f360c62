from pathlib import Path

import click

import turntape
from turntape.cli.output import has_terminal
from turntape.cli.reading import Reading
from turntape.filters import NO_FILTERS
from turntape.home import default_store

_LOGS = ("contacts.jsonl", "conference.har", "databases.har")
_CONTACTS_QUOTA = {"rpm": "3", "tpm": "12000"}


def sample_folder() -> Path:
    """Inside the package in a wheel, and at the project's root in a checkout."""
    package = Path(turntape.__file__).parent
    shipped = package / "sample_logs"
    return shipped if shipped.is_dir() else package.parents[1] / "sample_logs"


@click.command("demo")
@click.pass_context
def command(context: click.Context) -> None:
    """Open the viewer on sample logs. With no terminal, print one conversation."""
    logs = tuple(str(sample_folder() / name) for name in _LOGS)
    if has_terminal():
        from turntape.cli.viewing import view

        reading = Reading(sources=logs, filters=NO_FILTERS, store_path=default_store())
        tools = sample_folder() / "databases.tools.json"
        view(reading, "sample logs", tools, **_CONTACTS_QUOTA)
    else:
        from turntape.cli.commands import show

        show.command.main([logs[0]], parent=context, standalone_mode=False)
