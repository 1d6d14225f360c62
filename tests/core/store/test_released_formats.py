"""A store that an earlier release wrote opens whole, and can be added to."""

import json
import shutil
from datetime import timedelta
from hashlib import sha256

import pytest
from msgspec.structs import replace

from tests.support.cli import turntape, turntape_json
from tests.support.paths import ROOT
from turntape.store import Store

FIXTURES = ROOT / "tests/fixtures"
BODIES_SHA256 = "a1143015b9fee312efadfdafdfbd4611434dec13ec4ae7158015fc8d2e7aef84"


@pytest.fixture(params=["as it is", "reindexed"])
def old_store(request, tmp_path):
    path = shutil.copy(FIXTURES / "version-1.store.db", tmp_path / "store.db")
    if request.param == "reindexed":
        assert turntape("reindex", "--store", path).exit_code == 0
    return path


def test_every_round_trip_keeps_every_field(old_store):
    lines = (FIXTURES / "version-1.trips.jsonl").read_text(encoding="utf-8").splitlines()

    trips = turntape_json("trips", "--store", old_store)

    for trip, expected in zip(trips, map(json.loads, lines), strict=True):
        assert {field: trip[field] for field in expected} == expected


def test_bodies_come_back_byte_for_byte(old_store):
    bodies = sha256()
    with Store.open(old_store) as store:
        for trip in store.round_trips():
            for capture in store.captures(trip.id):
                bodies.update((capture.request_body or b"") + (capture.response_body or b""))

    assert bodies.hexdigest() == BODIES_SHA256


def test_tool_traffic_is_kept(old_store):
    with Store.open(old_store) as store:
        assert store.count_tool_exchanges() == 6


def test_a_new_round_trip_joins_a_stored_conversation(old_store):
    with Store.open(old_store) as store:
        (last,) = store.captures("c544fea3b30785794609")
    request = json.loads(last.request_body)
    request["messages"] += [
        json.loads(last.response_body)["choices"][0]["message"],
        {"role": "user", "content": "Thank you."},
    ]
    reply = {"choices": [{"message": {"role": "assistant", "content": "You are welcome."}}]}
    follow_up = replace(
        last,
        request_body=json.dumps(request).encode(),
        response_body=json.dumps(reply).encode(),
        response_headers={"x-request-id": "req_later"},
        started=last.started + timedelta(minutes=1),
    )

    with Store.open(old_store) as store:
        store.add([follow_up])
        newest = store.conversation("3dc0bfbb").round_trips[-1]

    assert (newest.parent, newest.turn) == ("c544fea3b30785794609", 3)
