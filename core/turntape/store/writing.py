"""Write entries in batches. Parsing and compressing come first, so the lock is held briefly."""

import sqlite3
from collections import defaultdict

import msgspec

from turntape.bodies import Digest
from turntape.entries import Entry
from turntape.identity import Sighting, exact_digest, sighting_of, tell_apart
from turntape.jsonvalue import as_object, dump, parse
from turntape.linking import Gists, keys_of
from turntape.store.archive import Archive, Packed
from turntape.store.database import Database, to_microseconds
from turntape.store.loading import Loader
from turntape.store.relinking import forget_trips
from turntape.store.trip_rows import TripRow, TripTable, row_of
from turntape.tool_traffic import mcp_method

_BATCH_CAPTURES = 1000
_BATCH_BYTES = 16 * 2**20
_HAS_ID = "id = :id OR shared_id = :id"

_encode_sighting = msgspec.msgpack.Encoder().encode
_decode_sighting = msgspec.msgpack.Decoder(Sighting).decode


class Added(msgspec.Struct, kw_only=True):
    round_trips: int = 0
    tool_exchanges: int = 0
    known: int = 0  # the store already held these calls
    ignored: int = 0  # other traffic, or filtered out


class _Call(msgspec.Struct, frozen=True):
    id: str
    packed: Packed
    sighting: Sighting
    row: TripRow


class _ToolRequest(msgspec.Struct, frozen=True):
    digest: bytes
    packed: Packed
    values: tuple[int | None, str, str | None]


class Writer:
    def __init__(self, database: Database, archive: Archive) -> None:
        self.added = Added()
        self._database = database
        self._archive = archive
        self._calls: list[_Call] = []
        self._tool_requests: list[_ToolRequest] = []
        self._pieces: dict[Digest, bytes] = {}
        self._bytes = 0

    def add(self, entry: Entry) -> None:
        capture, trip, occurrence = entry.capture, entry.trip, entry.occurrence
        packed = self._archive.pack(capture, entry.outline, occurrence)
        if trip:
            request = entry.keys.request if entry.keys else 0
            sighting = sighting_of(capture, trip, occurrence, request, packed.request)
            self._calls.append(_Call(trip.id, packed, sighting, row_of(trip, entry.keys)))
        else:
            digest = exact_digest(capture, occurrence, packed.request)
            values = to_microseconds(capture.started), capture.origin.path, _topic(entry)
            self._tool_requests.append(_ToolRequest(digest, packed, values))
        self._pieces |= entry.pieces
        self._bytes += len(packed.data) + len(capture.request_body or b"")
        waiting = len(self._calls) + len(self._tool_requests)
        if waiting >= _BATCH_CAPTURES or self._bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self, mark: tuple[str, str] | None = None) -> None:
        with self._database.reading() as sql:
            removals = _removals(sql)
            new_pieces = self._archive.pack_new_pieces(self._pieces)
        with self._database.writing() as sql:
            if _removals(sql) != removals:  # A piece that was there may have been pruned since.
                new_pieces = self._archive.pack_new_pieces(self._pieces)
            sql.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?)", new_pieces)
            self._write_calls(sql)
            self._write_tool_requests(sql)
            if mark:
                sql.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", mark)
        self._calls, self._tool_requests, self._pieces, self._bytes = [], [], {}, 0

    def _write_calls(self, sql: sqlite3.Connection) -> None:
        table = TripTable(sql)
        repeated: dict[str, list[_Call]] = defaultdict(list)
        for call in self._calls:
            if sql.execute(f"SELECT 1 FROM trips WHERE {_HAS_ID}", {"id": call.id}).fetchone():
                repeated[call.id].append(call)
            else:
                _assign(
                    sql, table.put(call.row), {call.sighting: _insert_capture(sql, call.packed)}
                )
                self.added.round_trips += 1
        for shared_id, calls in repeated.items():
            new = self._regroup(sql, table, shared_id, calls)
            self.added.round_trips += new
            self.added.known += len(calls) - new

    def _regroup(
        self, sql: sqlite3.Connection, table: TripTable, shared_id: str, calls: list[_Call]
    ) -> int:
        """Sort out captures whose id the store already has. Gives how many round trips are new."""
        captures: dict[Sighting, int] = {}
        old: dict[tuple[str, int], set[Sighting]] = defaultdict(set)
        query = "SELECT id, n, sighting, capture FROM trips JOIN sightings ON trip = n"
        for trip_id, n, data, capture in sql.execute(f"{query} WHERE {_HAS_ID}", {"id": shared_id}):
            sighting = _decode_sighting(data)
            captures[sighting] = capture
            old[trip_id, n].add(sighting)
        for call in calls:
            if call.sighting not in captures:
                captures[call.sighting] = _insert_capture(sql, call.packed)

        groups = tell_apart(shared_id, captures)
        kept = {trip_id for (trip_id, _), group in old.items() if groups.get(trip_id) == group}
        forget_trips(sql, [n for trip_id, n in old if trip_id not in kept])
        for trip_id in sorted(groups.keys() - kept):
            n = _next_trip(sql)
            _assign(sql, n, {each: captures[each] for each in groups[trip_id]})
            trip = Loader(self._archive).parsed(n, trip_id)
            row = row_of(trip, keys_of(trip, Gists()))
            table.put(row, n=n, shared_id=None if trip_id == shared_id else shared_id)
        return max(0, len(groups) - len(old))

    def _write_tool_requests(self, sql: sqlite3.Connection) -> None:
        for request in self._tool_requests:
            query = "SELECT 1 FROM tool_traffic WHERE digest = ?"
            if sql.execute(query, (request.digest,)).fetchone():
                self.added.known += 1
                continue
            row = _insert_capture(sql, request.packed), request.digest, *request.values
            sql.execute("INSERT INTO tool_traffic VALUES (?, ?, ?, ?, ?)", row)
            self.added.tool_exchanges += 1


def _assign(sql: sqlite3.Connection, trip: int, captures: dict[Sighting, int]) -> None:
    rows = [(capture, trip, _encode_sighting(each)) for each, capture in captures.items()]
    sql.executemany("INSERT INTO sightings VALUES (?, ?, ?)", rows)


def _insert_capture(sql: sqlite3.Connection, packed: Packed) -> int:
    row = packed.occurrence, packed.request, packed.data
    return sql.execute("INSERT INTO captures VALUES (NULL, ?, ?, ?)", row).lastrowid or 0


def _next_trip(sql: sqlite3.Connection) -> int:
    return int(sql.execute("SELECT coalesce(max(n), 0) + 1 FROM trips").fetchone()[0])


def _removals(sql: sqlite3.Connection) -> int:
    return int(sql.execute("SELECT removals FROM counters").fetchone()[0])


def _topic(entry: Entry) -> str | None:
    """For MCP housekeeping, which a client does once for many conversations."""
    method = mcp_method(entry.capture)
    if method is None or method == "tools/call":
        return None
    params = as_object(as_object(parse(entry.capture.request_body)).get("params"))
    subject = [params.get(name) for name in ("cursor", "uri", "name")]
    return dump([entry.capture.url, method, *subject])
