import random
import sqlite3
from contextlib import closing

from zstandard import decompress

from tests.support.cli import turntape
from tests.support.traffic import (
    assistant,
    call,
    chat,
    logged,
    moment,
    seen,
    tool_request,
    user,
)
from turntape.store import Store

SECRET = "the-private-matter"


def on_disk(store):
    return b"".join(path.read_bytes() for path in store.path.parent.iterdir())


def in_blocks(store):
    with closing(sqlite3.connect(store.path)) as sql:
        return b"".join(decompress(data) for (data,) in sql.execute("SELECT data FROM blocks"))


def test_removing_a_conversation_takes_its_text_off_the_disk(store):
    bulk = random.Random(1).randbytes(300_000).hex()
    private = logged("p", [user(SECRET), user(bulk)], assistant(call("1", "find")), caller=SECRET)
    lookup = tool_request("https://tools.example/find", at=1, is_tool=True)
    store.add([*chat("a", 2), private, lookup])
    before = on_disk(store)

    result = turntape("prune", "-c", "p")

    assert result.stdout.startswith("Removed 1 round trip ")
    assert SECRET.encode() in before
    assert SECRET.encode() not in on_disk(store) + in_blocks(store)
    assert len(on_disk(store)) < len(before) - 300_000
    assert store.tool_exchanges() == []
    assert [trip.reply.text for trip in store.round_trips()] == ["a answer 0", "a answer 1"]


def test_what_survives_a_prune_is_linked_as_if_it_had_come_alone(store):
    captures = chat("a", 4)
    store.add(captures)

    assert store.remove_before(moment(2)) == 2

    with Store.temporary() as fresh:
        fresh.add(captures[2:])
        assert list(store.round_trips()) == list(fresh.round_trips())
        assert store.conversations() == fresh.conversations()


def test_prune_needs_to_be_told_what_to_remove(store):
    result = turntape("prune")

    assert result.exit_code == 2
    assert "--before" in result.stderr


def test_reindex_rebuilds_columns_and_links_from_the_bodies(store):
    untimed = seen(None, [user("hi")], assistant("Hello"), at=None)
    twice = seen("a0", [user("a question 0")], assistant("a answer 0"))
    lookup = tool_request("https://tools.example/find", at=1, is_tool=True)
    store.add([*chat("a", 3), untimed, untimed, twice, lookup])
    before = list(store.round_trips()), store.conversations(), store.tool_exchanges()
    with closing(sqlite3.connect(store.path, isolation_level=None)) as sql:
        sql.executescript("UPDATE trips SET input_tokens = 1; DELETE FROM links")

    result = turntape("reindex")

    assert result.stdout == "Reindexed 5 round trips.\n"
    assert (list(store.round_trips()), store.conversations(), store.tool_exchanges()) == before
