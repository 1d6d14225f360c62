"""Each dialect as a target, judged by the provider's own SDK."""

import json
import re

import botocore.session
import pytest
from botocore.validate import validate_parameters
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace
from pydantic import TypeAdapter

from tests.support.cli import turntape
from tests.support.model_server import calls, says
from tests.support.paths import SAMPLES
from tests.support.rerunning import WEATHER, rerun_against, together, weather_model, weather_with
from tests.support.server import json_response
from turntape.model import CachePoint, Message, Reasoning, Settings, ToolDefinition
from turntape.tape import read_tape

CLAUDE = "anthropic.claude-3-5-haiku-20241022-v1:0"
AGENT = "ocid1.genaiagentendpoint.oc1..example"


@pytest.fixture
def contacts(tmp_path):
    path = tmp_path / "contacts.tape.yaml"
    turntape("export", SAMPLES / "contacts.jsonl", "--format", "tape", "-o", path)
    return path


@pytest.fixture
def oci_config(tmp_path, monkeypatch):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "key.pem").write_bytes(pem)
    (tmp_path / "config").write_text(
        "[DEFAULT]\nuser=ocid1.user.oc1..a\ntenancy=ocid1.tenancy.oc1..a\nregion=ap-osaka-1\n"
        f"fingerprint={':'.join(['aa'] * 16)}\nkey_file={tmp_path / 'key.pem'}\n"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OCI_CONFIG_FILE", str(tmp_path / "config"))


def recorded_replies(path):
    """The same calls, with ids of the live model's own."""
    made = [trip.reply.tool_calls for trip in read_tape(path).round_trips if not trip.error]
    return [
        together(*(calls(c.name, **c.arguments) for c in each)) if each else "Done."
        for each in made
    ]


def sessions(_):
    return json_response({"id": "new-session"})


def typed(shape, body):
    """Pydantic checks an `Iterable` only as it is read, and drops keys that it does not know."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(each) for key, each in value.items()}
        return value if isinstance(value, str | int | float | None) else list(map(read, value))

    adapter = TypeAdapter(shape)
    assert read(adapter.validate_python(body)) == body


def converse(body):
    service = botocore.session.Session().get_service_model("bedrock-runtime")
    validate_parameters(body | {"modelId": "m"}, service.operation_model("Converse").input_shape)


def anthropic(body):
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    typed(MessageCreateParamsNonStreaming, body)


def invoke_claude(body):
    assert body.pop("anthropic_version")
    anthropic(body | {"model": CLAUDE})


def chat(body):
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    typed(CompletionCreateParamsNonStreaming, body)


def responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    TypeAdapter(ResponseCreateParamsNonStreaming).validate_python(body)


def gemini(body):
    from google.genai import types

    for content in (body.pop("systemInstruction"), *body.pop("contents")):
        types.Content.model_validate(content)
    types.GenerateContentConfig.model_validate(body)


@pytest.mark.parametrize(
    ("api", "check"),
    [
        ("bedrock-converse", converse),
        ("bedrock-invoke", invoke_claude),
        ("anthropic-messages", anthropic),
        ("openai-chat", chat),
        ("openai-responses", responses),
        ("gemini", gemini),
    ],
)
def test_contacts_reruns_with_requests_that_the_sdk_accepts(contacts, api, check):
    outcome = rerun_against(recorded_replies(contacts), contacts, "--api", api, "--model", CLAUDE)

    assert (outcome.status, outcome.model.apis) == (0, [api] * 5), outcome.stderr
    last, recorded = outcome.model.requests[-1], read_tape(contacts).round_trips[-1].request
    assert [tool.input_schema for tool in last.tools] == [t.input_schema for t in recorded.tools]
    assert last.system[0].text == recorded.system[0].text
    for received in outcome.model.received:
        check(received.json)


def test_contacts_reruns_against_an_oci_agent(contacts, oci_config):
    from oci.generative_ai_agent_runtime import models

    options = ("--api", "oci-agent", "--model", AGENT)
    outcome = rerun_against(recorded_replies(contacts), contacts, *options, otherwise=sessions)

    assert outcome.status == 0, outcome.stderr
    assert "tool definitions" in outcome.row["notes"][0]
    last = outcome.model.received[-2].json
    assert last.keys() <= set(models.ChatDetails().attribute_map.values())
    action = models.FunctionCallingPerformedAction()
    assert last["performedActions"][0].keys() == set(action.attribute_map.values())


def test_oci_agent_gets_one_new_signed_session(oci_config, tmp_path):
    path = tmp_path / "databases.tape.yaml"
    turntape("export", SAMPLES / "databases.har", "--format", "tape", "-o", path)

    outcome = rerun_against(recorded_replies(path), path, otherwise=sessions)

    opening, *chats, ending = outcome.model.received
    assert outcome.status == 0, outcome.stderr
    assert opening.path.endswith("/sessions")
    assert {each.json["sessionId"] for each in chats} == {"new-session"}
    assert (ending.method, ending.path) == ("DELETE", f"{opening.path}/new-session")
    assert all('keyId="ocid1.tenancy' in each.headers["authorization"] for each in chats)


@pytest.mark.parametrize("override", [("--system", "x"), ("--model", "gpt-4o"), ("--set", "a=1")])
def test_oci_agent_takes_no_overrides(override):
    outcome = rerun_against([], SAMPLES / "databases.har", *override)

    assert (outcome.status, outcome.model.received) == (2, [])
    assert "takes no overrides" in outcome.stderr


def test_agent_session_is_rebuilt_as_history_for_another_dialect():
    tools = ("--tool-definitions", SAMPLES / "databases.tools.json")

    outcome = rerun_against(["Hm."], SAMPLES / "databases.har", "--api", "openai-chat", *tools)

    second = outcome.model.requests[1]
    assert [each.role for each in second.messages] == ["user", "assistant"] * 2 + ["user"]
    assert second.tools[0].name == "list_databases"


def kept_by_server():
    trips = [
        replace(
            trip,
            api="openai-responses",
            reply=replace(trip.reply, id=f"resp_{trip.id}"),
            request=replace(
                trip.request,
                messages=trip.request.new_messages,
                previous_reply_id=trip.parent and f"resp_{trip.parent}",
            ),
        )
        for trip in WEATHER.round_trips
    ]
    return replace(WEATHER, round_trips=tuple(trips))


def test_history_kept_by_the_server_is_rebuilt_from_the_tape(tape):
    outcome = rerun_against(weather_model, tape(kept_by_server()))

    assert outcome.status == 0
    assert [len(each.messages) for each in outcome.model.requests] == [1, 3, 5, 7]
    assert not any(each.previous_reply_id for each in outcome.model.requests)


def test_accepted_run_leaves_its_history_to_the_server_as_the_application_did(tape):
    path = tape(kept_by_server())

    rerun_against(weather_model, path, "--accept")

    *_, before, last = read_tape(path).round_trips
    assert (last.request.previous_reply_id, len(last.request.messages)) == (before.reply.id, 1)


def thoughtful(request):
    thought = Reasoning("Hmm.", {"signature": "SIGNED"})
    return replace(
        request,
        system=(*request.system, CachePoint()),
        tools=(*request.tools, ToolDefinition(name="web", built_in=True, extra={"type": "web"})),
        settings=Settings(temperature=0.5, stop=("END",), extra={"top_k": 5}),
        messages=tuple(
            Message("assistant", (thought, *each.parts)) if each.role == "assistant" else each
            for each in request.messages
        ),
    )


def test_what_another_dialect_cannot_take_is_removed_and_named(tape):
    path = tape(weather_with(thoughtful, api="anthropic-messages"))

    outcome = rerun_against(weather_model, path, "--api", "openai-responses")

    sent = outcome.model.received[-1].body.decode()
    assert outcome.status == 0
    assert not re.search("SIGNED|Hmm|top_k|cache_control|web", sent)
    assert json.loads(sent)["temperature"] == 0.5
    for name in ("signatures", "cache points", "tool web", "top_k", "setting stop"):
        assert name in outcome.row["notes"][0]


@pytest.mark.parametrize(("options", "kept"), [((), True), (("--model", "other"), False)])
def test_signatures_go_back_only_to_the_model_that_made_them(tape, options, kept):
    path = tape(weather_with(thoughtful, api="anthropic-messages"))

    sent = rerun_against(weather_model, path, *options).model.received[-1]

    assert (b"SIGNED" in sent.body, sent.json["top_k"]) == (kept, 5)


def test_live_reasoning_goes_back_to_the_live_model(tape):
    asking = calls("weather", city="Oslo")
    asking = replace(asking, parts=(Reasoning("So.", {"signature": "LIVE"}), *asking.parts))
    options = ("--api", "anthropic-messages", "--model", "other", "--chain")

    outcome = rerun_against([asking, says("Snow.")], tape(WEATHER), *options)

    assert [b"LIVE" in each.body for each in outcome.model.received] == [False, True, True]


def test_file_given_as_the_system_prompt_is_read_and_not_sent_by_name(tape, tmp_path):
    (tmp_path / "prompt.txt").write_text("Be kind.")

    outcome = rerun_against(weather_model, tape(WEATHER), "--system", tmp_path / "prompt.txt")

    assert outcome.model.requests[0].system[0].text == "Be kind."


def test_overrides_reach_every_request(tape, tmp_path):
    (tmp_path / "prompt.txt").write_bytes("\ufeff丁寧に。\r\n".encode())
    (tmp_path / "tools.yaml").write_text("- {name: weather, description: New words.}")
    path = tape(weather_with(lambda each: replace(each, settings=Settings(top_p=0.9))))

    outcome = rerun_against(
        weather_model,
        path,
        *("--model", "next", "--system-file", tmp_path / "prompt.txt"),
        *("--tool-definitions", tmp_path / "tools.yaml"),
        *("--set", "temperature=.5", "--set", "top_p=", "--set", "reasoning_effort=low"),
        *("--set", "tool_choice=required"),
    )

    assert len(outcome.model.requests) == 4
    for request in outcome.model.requests:
        assert (request.model, request.system[0].text) == ("next", "丁寧に。")
        assert request.tools[0].description == "New words."
        assert request.settings == Settings(
            temperature=0.5, tool_choice="any", extra={"reasoning_effort": "low"}
        )
