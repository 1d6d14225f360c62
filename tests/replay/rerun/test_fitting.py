"""Requests that a provider's schema allows, but its service refuses."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.rerunning import rerun_against, weather_model, weather_with
from turntape.model import Message, Settings, Text, ToolDefinition
from turntape.tape import read_tape

CONVERSE = ("--api", "bedrock-converse")


@pytest.mark.parametrize("api", ["openai-chat", "anthropic-messages"])
def test_tool_choice_goes_when_the_last_tool_does(tape, api):
    search = ToolDefinition(name="web", built_in=True, extra={"googleSearch": {}})
    recorded = weather_with(
        lambda each: replace(each, tools=(search,), settings=Settings(tool_choice="auto")),
        api="gemini",
    )

    sent = rerun_against(["Hm."], tape(recorded), "--api", api).model.received[0].json

    assert not {"tools", "tool_choice"} & sent.keys()


def test_converse_gets_a_history_that_the_user_opens_and_that_takes_turns(tape):
    greeting = Message("assistant", (Text("How can I help?"),))
    reminder = Message("system", (Text("Use Celsius."),))
    recorded = weather_with(
        lambda each: replace(each, messages=(greeting, reminder, *each.messages))
    )

    outcome = rerun_against(weather_model, tape(recorded), *CONVERSE)

    messages = outcome.model.received[1].json["messages"]
    assert outcome.status == 0
    assert [each["role"] for each in messages] == ["user", "assistant"] * 2 + ["user"]
    assert messages[2]["content"] == [{"text": "Use Celsius."}, {"text": "Weather in Oslo?"}]
    kept = read_tape(Path(outcome.row["recordings"][0])).round_trips[0].request
    assert kept.messages[:2] == (greeting, reminder)


def test_converse_gets_the_names_of_the_tools_that_its_history_calls(tape):
    recorded = weather_with(lambda each: replace(each, tools=()))

    first, second = rerun_against(["Hm."], tape(recorded), *CONVERSE).model.requests

    assert (first.tools, [tool.name for tool in second.tools]) == ((), ["weather"])
