import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from turntape.atomic import replacing
from turntape.cli.output import warn
from turntape.cli.reading import Reading, conversation_option, reading_options
from turntape.cli.redacting import redact_options
from turntape.errors import TurntapeError

if TYPE_CHECKING:
    from turntape.exports.selection import Selection
    from turntape.model import Conversation
    from turntape.redaction import Redactor

_TABLE_FORMATS = ("jsonl", "csv", "parquet")
_BY_SUFFIX = {".yaml": "tape", ".yml": "tape", ".html": "html"} | {
    f".{form}": form for form in _TABLE_FORMATS
}
_STDOUT = Path("-")


@click.command("export")
@conversation_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["tape", "html", *_TABLE_FORMATS, "otlp"], case_sensitive=False),
    help="By default, what the ending of PATH says.",
)
@click.option(
    "-o",
    "--output",
    "path",
    required=True,
    metavar="PATH",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The file to write, or - for standard output.",
)
@click.option(
    "--table",
    type=click.Choice(["round_trips", "tool_calls", "conversations"], case_sensitive=False),
    help="What a row of jsonl, csv or parquet is. By default, round_trips.",
)
@click.option("--entry", metavar="MODULE:FUNCTION", help="With a tape, write a test of this too.")
@redact_options
@reading_options
def command(
    reading: Reading,
    conversation_id: str | None,
    form: str | None,
    path: Path,
    table: str | None,
    entry: str | None,
    redactor: "Redactor | None",
) -> None:
    """Write a tape for tests, a page to share, a table, or OpenTelemetry traces.

    Without -c, everything that passes the filters is written.
    """
    from turntape.exports.selection import Selection

    form = form or _BY_SUFFIX.get(path.suffix.lower())
    _check_options(form, path, table, entry)
    with reading.open() as store:
        for source in (store.path, *map(Path, reading.sources)):
            if path != _STDOUT and path.exists() and source.exists() and path.samefile(source):
                raise TurntapeError(f"{path} is what is being read. Name another file with -o.")
        picked = conversation_id and store.conversation(conversation_id).id
        selection = Selection(store, reading.filters, picked)
        written = [path]
        if form == "tape":
            written = _write_tape(selection, path, entry, redactor)
        elif form == "html":
            _write_page(selection, path, redactor)
        else:
            _write_data(selection, path, str(form), table or "round_trips", redactor)
    for each in written:
        if each != _STDOUT:
            click.echo(f"Wrote {click.format_filename(each)}", err=True)


def _check_options(form: str | None, path: Path, table: str | None, entry: str | None) -> None:
    if form is None:
        raise click.UsageError(f"The name {path} does not say what to write. Give --format.")
    if table and form not in _TABLE_FORMATS:
        raise click.UsageError("--table goes with jsonl, csv or parquet.")
    if entry and (form != "tape" or path == _STDOUT):
        raise click.UsageError("--entry goes with a tape that is written to a file.")
    if form == "parquet" and path == _STDOUT and sys.stdout.isatty():
        raise click.UsageError("Parquet is not text. Give -o a file, or pipe it.")


def _opened(path: Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdout.buffer) if path == _STDOUT else replacing(path)


def _conversations(selection: "Selection") -> Iterator["Conversation"]:
    from turntape.cli.picking import picked_conversation

    conversations = selection.conversations()
    # With none, there may be tool traffic; if not, the store says what to try.
    yield next(conversations, None) or picked_conversation(selection.store, None, selection.filters)
    yield from conversations


def _write_tape(
    selection: "Selection", path: Path, entry: str | None, redactor: "Redactor | None"
) -> list[Path]:
    import tempfile

    from turntape_replay.generate import save_tape

    conversations = list(_conversations(selection))
    patterns = redactor.patterns if redactor else None
    if path != _STDOUT:
        return save_tape(conversations, path, entry=entry, redact=patterns)
    with tempfile.TemporaryDirectory() as folder:
        (tape,) = save_tape(conversations, Path(folder, "tape.yaml"), redact=patterns)
        sys.stdout.buffer.write(tape.read_bytes())
    return []


def _write_page(selection: "Selection", path: Path, redactor: "Redactor | None") -> None:
    from turntape.exports.masking import masked_conversations
    from turntape_viewer.html import page

    conversations = _conversations(selection)
    if redactor:
        conversations = masked_conversations(selection.store, conversations, redactor)
    pieces = page(conversations)
    with _opened(path) as output:
        output.writelines(piece.encode() for piece in pieces)


def _write_data(
    selection: "Selection", path: Path, form: str, table_name: str, redactor: "Redactor | None"
) -> None:
    from turntape.exports import formats, masking, otlp, tables

    if next(selection.round_trips(), None) is None:
        warn("No round trip passes the filters, so the export is empty.")
    with _opened(path) as output:
        if form == "otlp":
            otlp.write_otlp(selection.threads(), output, redactor)
            return
        table = tables.TABLES[table_name]
        rows = table.rows(selection)
        if redactor:
            rows = masking.masked_rows(table, rows, redactor)
        formats.WRITERS[form](table, rows, output)
