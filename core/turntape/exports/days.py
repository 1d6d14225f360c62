"""A table as one Parquet file for each day, so that a query for a day reads only that day."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from typing import BinaryIO

from turntape.exports.formats import arrow_table, flat, parquet_writer, row_groups
from turntape.exports.tables import Table
from turntape.jsonvalue import Json, JsonObject

_NO_DAY = "__HIVE_DEFAULT_PARTITION__"  # Query engines read this as null.


def write_by_day(
    table: Table,
    rows: Iterable[JsonObject],
    file_for: Callable[[str], AbstractContextManager[BinaryIO]],
) -> int:
    """Gives the number of rows. Days are in UTC, and are spelled 2026-03-02."""
    started, count = list(table.columns).index("started"), 0
    with ExitStack() as opened:
        writers = {}
        for group in row_groups(flat(table, row) for row in rows):
            by_day: dict[str, list[list[Json]]] = defaultdict(list)
            for row in group:
                by_day[row[started].partition("T")[0] if row[started] else _NO_DAY].append(row)
            for day, of_day in by_day.items():
                if day not in writers:
                    output = opened.enter_context(file_for(day))
                    writers[day] = opened.enter_context(parquet_writer(table, output))
                writers[day].write_table(arrow_table(table, of_day))
            count += len(group)
    return count
