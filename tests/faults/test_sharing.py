import json

from tests.support.faults import contents, start
from tests.support.viewer import viewing
from turntape.store import Store


def added_by(importer):
    stdout, stderr = importer.communicate()
    assert importer.returncode == 0, stderr
    return json.loads(stdout)["round_trips"]


def test_two_importers_that_race_to_make_a_store_add_each_record_once(logs, clean, store):
    importers = [start("import", logs, "--json") for _ in range(2)]

    assert sum(map(added_by, importers)) == 480
    assert contents(store) == clean


async def test_a_viewer_follows_two_importers_of_the_same_conversations(logs, clean, store):
    Store.open(store, create=True).close()
    files = sorted(logs.glob("*.gz"))
    async with viewing(store=store, size=(120, 30)) as user:
        importers = [start("import", *some, "--json") for some in (files[:16], files[:7:-1])]
        while any(importer.poll() is None for importer in importers):
            await user.press("j")
        await user.sees("Conversations · 60")

        assert not user.app._notifications

    assert sum(map(added_by, importers)) == 480
    assert contents(store) == clean
