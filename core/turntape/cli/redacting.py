"""The `--redact` options of every command that writes recorded text."""

import functools
from typing import Any

import click

from turntape.cli.reading import Command


def redact_options(command: Command) -> Command:
    """Add the options, and pass them on as one `redactor` argument: a `Redactor`, or None."""

    @click.option("--redact", is_flag=True, help="Mask e-mail addresses and keys in what was said.")
    @click.option(
        "--redact-pattern",
        "patterns",
        multiple=True,
        metavar="REGEX",
        help="Mask this too. Implies --redact.",
    )
    @functools.wraps(command)
    def with_redactor(*, redact: bool, patterns: tuple[str, ...], **values: Any) -> Any:
        from turntape.redaction import Redactor

        return command(redactor=Redactor(patterns) if redact or patterns else None, **values)

    return with_redactor
