"""The cost of a replayed test, and the size of a tape, beside vcrpy's in the same run.

    uv run python -m benchmarks.replay [--tests N] [--runs N]

The example agent is recorded against a scripted model on loopback, once by each plugin, and then
replayed with that model stopped. vcrpy keeps its default matching, which ignores the body and is
its fastest. Times are CPU times, the best of several runs.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.model_server import ModelServer, calls

EXAMPLE = Path(__file__).parents[1] / "examples/contacts"
PLUGINS = {"turntape": "turntape", "vcrpy": "recording"}
RECORD = {"turntape": "--turntape-mode=record", "vcrpy": "--record-mode=once"}
MARKS = {
    "turntape": "[pytest.mark.turntape('{0}.tape.yaml')]",
    "vcrpy": "[pytest.mark.vcr, pytest.mark.default_cassette('{0}.yaml')]",
}
TEST = """
import os, pytest, contacts_agent

contacts_agent.MOST_ROUND_TRIPS = 50
pytestmark = {marks}

@pytest.mark.parametrize("copy", range(int(os.environ["COPIES"])))
def test_ask(copy):
    assert "kubota@example.com" in contacts_agent.ask("{question}")
"""
CONFTEST = """
import pytest, time

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol():
    start = time.process_time()
    result = yield
    print(f"\\nCPU {time.process_time() - start}")
    return result
"""


def script(request):
    """Asked for N, it takes N round trips."""
    left = int(request.messages[0].text) - len(request.messages) // 2
    if left == 1:
        return "経理の久保田 葵さんのメールアドレスは kubota@example.com です。"
    return (
        calls("search_contacts", name="久保田")
        if left % 2
        else calls("get_contact", contact_id=311)
    )


def pytest(folder, tool, round_trips, url, *options, copies=1):
    """The CPU seconds of the whole process, and of each test with its setup and teardown."""
    name = f"{tool}_{round_trips}"
    test = folder / f"test_{name}.py"
    test.write_text(TEST.format(marks=MARKS[tool].format(name), question=round_trips))
    variables = {
        "COPIES": str(copies),
        "PYTHONDONTWRITEBYTECODE": "",  # or each run would measure the compiler
        "PYTHONPATH": str(EXAMPLE),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
    }
    command = [sys.executable, "-m", "pytest", "-qs", "--disable-plugin-autoload"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = subprocess.run(
        [*command, "-p", PLUGINS[tool], *options, test.name],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if run.returncode:
        sys.exit(run.stdout + run.stderr)
    each = [float(line[4:]) for line in run.stdout.splitlines() if line.startswith("CPU ")]
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, each


def row(label, figures, unit):
    ours, theirs = figures["turntape"], figures["vcrpy"]
    print(f"{label:<44}{ours:>9.1f} {unit}{theirs:>9.1f} {unit}{ours / theirs:>8.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tests", type=int, default=100)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "conftest.py").write_text(CONFTEST)
        with ModelServer(script) as model:
            for tool in PLUGINS:
                for round_trips in (3, 50):
                    pytest(folder, tool, round_trips, model.url, RECORD[tool])
        warm, cold = {tool: [] for tool in PLUGINS}, {tool: [] for tool in PLUGINS}
        for _ in range(options.runs):
            for tool in PLUGINS:
                _, each = pytest(folder, tool, 3, model.url, copies=options.tests)
                warm[tool].append(statistics.median(each))
                cold[tool].append(pytest(folder, tool, 3, model.url)[0])
        sizes = {tool: next(folder.rglob(f"{tool}_50*.yaml")).stat().st_size for tool in PLUGINS}
    print(f"{'':<44}{'turntape':>12}{'vcrpy':>12}{'ratio':>8}")
    for label, times in (
        ("one test of 3 round trips", warm),
        ("a whole pytest run of that test", cold),
    ):
        row(label, {tool: 1000 * min(each) for tool, each in times.items()}, "ms")
    row("the file for 50 round trips", {tool: size / 1000 for tool, size in sizes.items()}, "kB")


if __name__ == "__main__":
    main()
