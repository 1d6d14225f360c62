"""The plugin as users meet it: in a pytest run of their own."""

import json
import subprocess
import sys

import pytest

from tests.support import sdk_agents
from tests.support.cli import turntape as cli
from tests.support.model_server import ModelServer, calls
from tests.support.server import json_response
from tests.support.tapes import saved, weather
from turntape.tape import read_tape

AGENT = """
import json, os, httpx

SYSTEM = "Never guess the weather."
FUNCTION = {"name": "get_weather", "description": "The weather in a city.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
client = httpx.Client(base_url=os.environ["MODEL_URL"], verify=False)

def get_weather(city):
    return '{"sky": "rain", "degrees": 4}'

def ask(question, history=None, tool=None):
    messages = [] if history is None else history
    messages.append({"role": "user", "content": question})
    while True:
        body = {"model": "small", "tools": [{"type": "function", "function": FUNCTION}],
                "messages": [{"role": "system", "content": SYSTEM}, *messages]}
        headers = {"authorization": "Bearer sk-secret0123456789abcdefghij"}
        reply = client.post("/v1/chat/completions", json=body, headers=headers).json()
        messages.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            result = (tool or get_weather)(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
"""
ONLY_OURS = ["--disable-plugin-autoload", "-p", "turntape"]


@pytest.fixture
def run(pytester, provider, monkeypatch):
    """Runs a test with the given body and marker, against the weather tape."""
    monkeypatch.setenv("MODEL_URL", provider.url)
    pytester.makepyfile(agent=AGENT)
    saved(pytester.path, weather())

    def run(*lines, marker='"a.tape.yaml"', options=()):
        head = f"import agent, pytest\n\n@pytest.mark.turntape({marker})\ndef test_it(turntape):"
        pytester.makepyfile(test_a="\n    ".join([head, *lines]))
        return pytester.runpytest(*ONLY_OURS, *options)

    return run


ASK = 'agent.ask("Is it raining in Oslo?")'


def assert_fails(result, *patterns):
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(patterns)


def test_a_changed_word_fails_the_test_with_a_short_report(run):
    result = run('agent.SYSTEM = "Always guess the weather."', ASK)

    result.assert_outcomes(failed=1)
    start = result.outlines.index("Request 1 matches nothing in a.tape.yaml.")
    assert "test_it" in result.outlines[start - 1]
    assert result.outlines[start + 1 : start + 11] == [
        "The nearest is round trip 1. It differs in: system prompt.",
        "model: same",
        "system prompt:",
        "  recorded: [-Never-] guess the weather.",
        "  sent:     {+Always+} guess the weather.",
        "tool get_weather: same",
        "message 1 (user): same",
        "If a value changes on each run, add its pattern to the tape's `ignore:`.",
        "If the change is intended, record again:",
        "  pytest test_a.py::test_it --turntape-mode=record",
    ]


def test_a_miss_that_the_program_swallows_still_fails_the_test(run):
    result = run(ASK, "try: " + ASK, "except BaseException: pass")

    assert_fails(result, "Request 3 (round trip 1) is in a.tape.yaml once, but * used up.")


def test_an_unused_round_trip_fails_the_test_unless_allowed(run):
    assert_fails(run("pass"), "The program never sent 2 of the 2 round trips*")
    run("pass", marker='"a.tape.yaml", allow_unused=True').assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        (
            "",
            "There is no tape tapes/test_a/test_it.tape.yaml. Record it: *--turntape-mode=missing",
        ),
        ('"agent.py"', "*agent.py*"),
        ('"a.tape.yaml", tool="real"', "*unknown field `tool`. It takes tape, tools*"),
        ('"a.tape.yaml", rpm=0', "rpm is 0*"),
    ],
)
def test_a_bad_tape_or_marker_is_one_message(run, marker, message):
    result = run(ASK, marker=marker)

    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([message])
    result.stdout.no_fnmatch_line("*Traceback*")
    result.stdout.no_fnmatch_line("*During handling*")


def test_a_call_with_no_stub_fails_the_test(run):
    result = run('turntape.tools["get_weather"](city="Bergen")')

    assert_fails(result, '*no result for get_weather(city="Bergen").', '*recorded: *"Oslo"*')


def test_a_client_with_no_hook_is_stopped_before_it_looks_up_a_name(run, monkeypatch):
    looked_up = []
    monkeypatch.setattr("socket.getaddrinfo", lambda *given: looked_up.append(given) or [])

    result = run("import socket", 'socket.create_connection(("model.invalid", 443))')

    assert_fails(result, "*tried to reach model.invalid*")
    assert looked_up == []


def test_a_recording_replays_with_its_http_tool_and_holds_no_secret(run, pytester, monkeypatch):
    script = [calls("get_weather", city="Oslo"), "Yes. Ask ada@example.com."]
    test = (
        'agent.client.get("/version")',
        'tool = lambda city: agent.client.get("/get_weather", params={"city": city}).text',
        'assert agent.ask("Rain?", tool=tool).startswith("Yes.")',
        'turntape.assert_tools_called("get_weather")',
    )
    with ModelServer(script, otherwise=lambda _: json_response({"sky": "rain"})) as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        run(*test, marker="redact=True", options=["--turntape-mode=record"]).assert_outcomes(
            passed=1
        )
        recorded = len(model.received)

        run(*test, marker="").assert_outcomes(passed=1)

    text = (pytester.path / "tapes/test_a/test_it.tape.yaml").read_text()
    assert recorded == len(model.received) == 4
    assert not any(each in text for each in ("sk-secret", "example.com", "127.0.0.1"))


def test_only_what_is_missing_is_recorded_and_the_tape_keeps_its_rules(run, pytester, monkeypatch):
    path = saved(pytester.path, weather() + "ignore: [today]\n")
    test = ('ask = turntape.agent("agent:ask")', 'ask("Is it raining in Oslo?")', 'ask("Thanks")')
    with ModelServer(["You are welcome."]) as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        for mode in ("missing", "missing", "replay"):
            run(*test, options=[f"--turntape-mode={mode}"]).assert_outcomes(passed=1)

    tape = read_tape(path)
    assert (len(model.requests), tape.ignore) == (1, ("today",))
    assert [trip.turn for trip in tape.round_trips] == [1, 1, 2]


def test_a_failed_test_leaves_the_old_tape(run, pytester, monkeypatch):
    with ModelServer(["No."]) as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        result = run(f'assert "Yes" in {ASK}', options=["--turntape-mode=record"])

    result.assert_outcomes(failed=1)
    assert (pytester.path / "a.tape.yaml").read_text() == weather()


@pytest.mark.parametrize(
    ("agent", "outcome"),
    [
        (AGENT, "passed"),
        (AGENT.replace("def ask", "async def ask"), "passed"),
        (AGENT.replace("Never", "Always"), "failed"),
        ("def ask(question): return 'Yes, it is raining.'", "failed"),
    ],
    ids=["as recorded", "async", "changed", "asks no model"],
)
def test_an_exported_test_passes_only_for_the_recorded_program(run, pytester, agent, outcome):
    question = '"""\'\\\n); raise SystemExit  # {0}'
    more = f"      - {{user: {json.dumps(question)}, reply: Pardon}}\n"
    source = saved(pytester.path, weather() + more)
    pytester.makepyfile(agent=agent)

    cli("export", source, "-o", "tests/rainy-day.tape.yaml", "--entry", "agent:ask")

    pytester.runpytest(*ONLY_OURS, "tests/test_rainy_day.py").assert_outcomes(**{outcome: 1})


def test_export_leaves_an_edited_test_alone(tmp_path):
    (tmp_path / "test_b.py").write_text("mine")

    result = cli("export", saved(tmp_path, weather()), "-o", tmp_path / "b.yaml", "--entry", "a:b")

    assert (result.exit_code, (tmp_path / "test_b.py").read_text()) == (2, "mine")


def test_it_works_under_xdist_beside_vcr_with_a_client_built_on_import(
    pytester, provider, monkeypatch
):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    saved(
        pytester.path,
        weather("bedrock-converse")
        .replace("system: Never guess the weather.", "")
        .replace("user: Is", "tools: []\n        user: Is"),
    )
    pytester.makepyfile(
        f"""
        import boto3, os, pytest

        client = boto3.client("bedrock-runtime", endpoint_url="{provider.url}")

        @pytest.mark.turntape("a.tape.yaml", allow_unused=True)
        @pytest.mark.parametrize("attempt", range(3))
        def test_replayed(attempt):
            messages = [{{"role": "user", "content": [{{"text": "{sdk_agents.QUESTION}"}}]}}]
            assert client.converse(modelId="small", messages=messages)["stopReason"] == "tool_use"

        @pytest.mark.vcr
        def test_with_vcr(vcr):
            assert "AWS_ACCESS_KEY_ID" not in os.environ
        """
    )

    pytester.runpytest_subprocess(*ONLY_OURS, "-pxdist", "-precording", "-n1").assert_outcomes(
        passed=4
    )


def test_a_run_that_does_not_use_it_imports_nothing_for_it(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import sys\n"
        "def test_a():\n"
        "    assert 'turntape_replay.pytest_plugin' in sys.modules\n"
        "    assert not {'turntape', 'msgspec', 'yaml', 'rich', 'click'} & set(sys.modules)\n"
    )

    result = subprocess.run(
        [sys.executable, "-m", "pytest", *ONLY_OURS], cwd=tmp_path, capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout
