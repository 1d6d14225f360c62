"""Rerun a tape against a scripted model on loopback."""

import json
from typing import NamedTuple

from msgspec.structs import replace

from tests.support.cli import turntape
from tests.support.composed_turns import call, composed
from tests.support.model_server import ModelServer, calls

WEATHER = composed(
    ("Weather in Oslo?", [(call("weather", city="Oslo"), "snow")], "It snows."),
    ("And in Rome?", [(call("weather", city="Rome"), "sun")], "It is sunny."),
)


class Outcome(NamedTuple):
    status: int
    rows: list[dict]
    stderr: str
    model: ModelServer

    @property
    def row(self):
        [row] = self.rows
        return row

    @property
    def found(self):
        return [(each["turn"], each["kind"]) for each in self.row["differences"]]


def rerun_against(script, *arguments, **server):
    with ModelServer(script, **server) as model:
        result = turntape("rerun", *arguments, "--base-url", model.url, "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    return Outcome(result.exit_code, rows, result.stderr, model)


def weather_with(change, **fields):
    """`WEATHER` with `change` applied to each request, and `fields` set in each round trip."""
    trips = (replace(t, request=change(t.request), **fields) for t in WEATHER.round_trips)
    return replace(WEATHER, round_trips=tuple(trips))


def together(*replies):
    """One reply with the calls of several."""
    return replace(replies[0], parts=tuple(part for each in replies for part in each.parts))


def weather_model(request):
    """Does as `WEATHER` recorded."""
    last = request.messages[-1]
    if last.tool_results:
        return "It snows." if "snow" in last.tool_results[0].text else "It is sunny."
    return calls("weather", city=last.text.split()[-1].rstrip("?"))
