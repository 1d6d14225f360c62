"""Remove recordings for good, and rebuild the index from the captures."""

from collections.abc import Sequence
from datetime import datetime

from turntape.entries import EntryReader
from turntape.errors import TurntapeError
from turntape.store.archive import Archive, digests_in
from turntape.store.database import ANY_OF, Database, as_json_list, to_microseconds
from turntape.store.relinking import forget_trips, relink
from turntape.store.schema import INDEX_TABLES
from turntape.store.writing import Added, Writer

_CHUNK = 5000


def rows_before(database: Database, moment: datetime) -> tuple[list[int], list[int]]:
    """The round trips, and the captures of tool traffic, that started before `moment`."""
    before, execute = (to_microseconds(moment),), database.sql.execute
    return (
        [n for (n,) in execute("SELECT n FROM trips WHERE started < ?", before)],
        [n for (n,) in execute("SELECT capture FROM tool_traffic WHERE started < ?", before)],
    )


def remove(database: Database, trips: Sequence[int], tool_captures: Sequence[int]) -> None:
    """Within the caller's transaction, so that the rows are still those that it chose."""
    with database.writing() as sql:
        for start in range(0, len(trips), _CHUNK):
            chunk = trips[start : start + _CHUNK]
            captures = f"SELECT capture FROM sightings WHERE trip {ANY_OF}"
            sql.execute(f"DELETE FROM captures WHERE n IN ({captures})", (as_json_list(chunk),))
            forget_trips(sql, chunk)
        for table, column in ("captures", "n"), ("tool_traffic", "capture"):
            sql.execute(
                f"DELETE FROM {table} WHERE {column} {ANY_OF}", (as_json_list(tool_captures),)
            )
        _drop_unused(database)
        relink(database)


def _drop_unused(database: Database) -> None:
    sql = database.sql
    requests = sql.execute("SELECT request FROM captures")
    used = {digest for (request,) in requests for digest in digests_in(request)}
    unused = [row for row in sql.execute("SELECT digest FROM pieces") if row[0] not in used]
    sql.executemany("DELETE FROM pieces WHERE digest = ?", unused)
    sql.execute("DELETE FROM contexts WHERE n NOT IN (SELECT context FROM trips)")
    sql.execute("UPDATE counters SET removals = removals + 1")


def free_space(database: Database) -> None:
    """Rewrite the file and empty its log, so that no deleted text lingers in either."""
    with database.explained():
        database.sql.execute("VACUUM")
        is_blocked, *_ = database.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        raise TurntapeError(
            f"Another process is reading {database.file}, so the removed text is still on the "
            "disk. Run the command again when that one ends."
        )


def reindex(database: Database, archive: Archive) -> Added:
    """In one transaction, so that an interruption leaves the old index."""
    reader, writer = EntryReader(), Writer(database, archive)
    with database.writing() as sql:
        for table in INDEX_TABLES:
            sql.execute(f"DELETE FROM {table}")
        for (n,) in sql.execute("SELECT n FROM captures ORDER BY n").fetchall():
            occurrence, request, data = sql.execute(
                "DELETE FROM captures WHERE n = ? RETURNING occurrence, request, data", (n,)
            ).fetchone()
            writer.add(reader.entry(archive.whole(request, data), occurrence))
        writer.flush()
        _drop_unused(database)
        relink(database)
    return writer.added
