"""The store's tables, as one script for each format version. Released scripts never change."""

APPLICATION_ID = int.from_bytes(b"TTAP")

_VERSION_1 = """
-- The truth. A capture's request body is a list of pieces, and both lie in compressed blocks.
CREATE TABLE blocks (n INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL);
CREATE TABLE pieces (
    digest BLOB PRIMARY KEY,
    block INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE captures (
    n INTEGER PRIMARY KEY,
    block INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL
);
CREATE TABLE marks (name TEXT PRIMARY KEY, version TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE counters (revision INTEGER NOT NULL, removals INTEGER NOT NULL);
INSERT INTO counters VALUES (0, 0);

-- The rest is an index, which `reindex` rebuilds. Times are microseconds since 1970.
CREATE TABLE sightings (capture INTEGER PRIMARY KEY, trip INTEGER NOT NULL, sighting BLOB NOT NULL);
CREATE INDEX sightings_by_trip ON sightings (trip);
CREATE TABLE contexts (
    n INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    api TEXT NOT NULL,
    model TEXT,
    host TEXT,
    account TEXT,
    region TEXT,
    caller TEXT,
    path TEXT NOT NULL
);
CREATE TABLE trips (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    shared_id TEXT,  -- the id that it would have, were its request id not reused
    context INTEGER NOT NULL,
    origin_index INTEGER NOT NULL,
    request_id TEXT,
    started INTEGER,
    streamed INTEGER NOT NULL,
    status INTEGER,
    error TEXT,
    error_message TEXT,
    stop_reason TEXT,
    incomplete INTEGER NOT NULL,
    missing TEXT,
    input_tokens INTEGER,
    cache_read_tokens INTEGER,
    cache_write_tokens INTEGER,
    output_tokens INTEGER,
    max_tokens INTEGER,
    latency_ms REAL,
    first_token_ms REAL,
    tags TEXT,
    question TEXT,
    keys BLOB
);
CREATE INDEX trips_by_shared_id ON trips (shared_id) WHERE shared_id IS NOT NULL;
CREATE INDEX trips_by_time ON trips (started);
CREATE TABLE unlinked (trip INTEGER PRIMARY KEY);
-- An offered handle is stored as it is, and a wanted one as its complement.
CREATE TABLE handles (handle INTEGER, trip INTEGER, PRIMARY KEY (handle, trip)) WITHOUT ROWID;
CREATE TABLE links (
    trip INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    parent TEXT,
    evidence TEXT,
    retry_of TEXT
);
CREATE INDEX links_by_conversation ON links (conversation, position);
CREATE TABLE trees (
    id TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    started INTEGER,
    ended INTEGER,
    model TEXT,
    round_trips INTEGER NOT NULL,
    turns INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    input_tokens INTEGER,
    cache_read_tokens INTEGER,
    cache_write_tokens INTEGER,
    output_tokens INTEGER,
    prompt_sizes TEXT NOT NULL,
    path TEXT NOT NULL,
    origin_index INTEGER NOT NULL
);
CREATE INDEX trees_by_time ON trees (started, path, origin_index, id);
CREATE TABLE tool_traffic (
    capture INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    started INTEGER,
    path TEXT NOT NULL,
    topic TEXT  -- for MCP housekeeping: the server and what was asked
);
CREATE INDEX tool_traffic_by_time ON tool_traffic (started, path);
CREATE INDEX tool_traffic_by_topic ON tool_traffic (topic, started) WHERE topic IS NOT NULL;
"""

MIGRATIONS = (_VERSION_1,)
INDEX_TABLES = (
    "sightings",
    "contexts",
    "trips",
    "unlinked",
    "handles",
    "links",
    "trees",
    "tool_traffic",
)
