import random
import sqlite3
from contextlib import closing

import pytest

from tests.support.cli import turntape
from tests.support.faults import contents

PAGE = 4096
READERS = [
    ["trips", "--json"],
    ["export", "--table", "tool_calls", "--format", "csv", "-o", "-"],
    ["sql", "SELECT id, text FROM round_trips"],
    ["reindex"],
]


def cut_off(store):
    store.write_bytes(store.read_bytes()[: store.stat().st_size // 2])


def overwritten_pages(store):
    data = store.read_bytes()
    store.write_bytes(data[: 2 * PAGE] + random.Random(1).randbytes(len(data) - 2 * PAGE))


def damaged_block(store):
    with closing(sqlite3.connect(store)) as sql, sql:
        for n, data in sql.execute("SELECT n, data FROM blocks").fetchall()[-2:]:
            flipped = data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
            sql.execute("UPDATE blocks SET data = ? WHERE n = ?", (flipped, n))


def not_a_database(store):
    store.write_text("<html>Sign in to download this file</html>\n" * 100)


@pytest.fixture
def copy(clean_store, store):
    store.write_bytes(clean_store.read_bytes())
    return store


@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
@pytest.mark.parametrize("damage", [cut_off, overwritten_pages, damaged_block, not_a_database])
def test_damage_is_named_and_the_file_is_left_for_rescue(copy, damage, command):
    damage(copy)
    damaged = copy.read_bytes()

    result = turntape(*command)

    assert result.exit_code == 2
    assert result.stderr.startswith(f"turntape: The store {copy} is damaged")
    assert "Move it aside and import the sources again" in result.stderr
    assert copy.read_bytes() == damaged


def test_an_import_refuses_a_damaged_store_and_its_advice_works(copy, logs, clean):
    cut_off(copy)
    assert "Move it aside" in turntape("import", logs).stderr

    copy.rename(copy.with_name("aside.db"))
    turntape("import", logs)

    assert contents(copy) == clean


def test_no_overwritten_page_changes_an_answer_unnoticed(copy):
    whole, expected = copy.read_bytes(), turntape("list", "--json").stdout
    chance, outcomes = random.Random(1), set()
    for start in range(0, len(whole), PAGE)[:40]:
        copy.write_bytes(whole[:start] + chance.randbytes(PAGE) + whole[start + PAGE :])

        result = turntape("list", "--json")

        assert result.stdout == expected or "is damaged" in result.stderr
        outcomes.add(result.exit_code)
    assert outcomes == {0, 2}
