"""Ask a live model a tape's questions, with the tools stubbed. docs/rerun.md is the manual."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from turntape.errors import TurntapeError
from turntape.jsonvalue import Json, JsonObject
from turntape.tool_definitions import read_tool_definitions, tool_definitions_in
from turntape_replay.rerun.endpoint import is_loopback
from turntape_replay.rerun.options import Options, Overrides
from turntape_replay.rerun.results import TapeResult
from turntape_replay.rerun.runner import Runner
from turntape_replay.rerun.tape_files import tape_subject

__all__ = ["TapeResult", "rerun"]


def rerun(
    tape: str | Path,
    *,
    model: str | None = None,
    api: str | None = None,
    base_url: str | None = None,
    system: str | None = None,
    tools: str | Path | Sequence[JsonObject] | None = None,
    settings: Mapping[str, Json] | None = None,
    chain: bool = False,
    repeat: int = 1,
    min_pass_rate: float = 1.0,
    max_steps: int | None = None,
    max_cost: float | None = None,
    rpm: int | None = None,
    tpm: int | None = None,
    fail_on: str | None = None,
) -> TapeResult:
    """Run one tape, as `turntape rerun` does. The result is true if it passed, and prints why not.

    Raises `TurntapeError` if the run cannot be finished, as in a provider's outage. Under pytest
    without `--turntape-live`, it skips the test unless `base_url` is on this machine.
    """
    __tracebackhide__ = True  # So that pytest names the user's test, and no line of ours.
    if "pytest" in sys.modules and not (base_url and is_loopback(base_url)):
        from turntape_replay.pytest_plugin.live import skip_unless_live

        skip_unless_live()
    definitions = None
    if isinstance(tools, str | Path):
        definitions = read_tool_definitions(Path(tools))
    elif tools is not None:
        definitions = tool_definitions_in(list(tools), "tools")
    options = Options(
        overrides=Overrides(model=model, system=system, tools=definitions, settings=settings or {}),
        api=api,
        base_url=base_url,
        chain=chain,
        repeat=repeat,
        min_pass_rate=min_pass_rate,
        max_steps=max_steps,
        max_cost=max_cost,
        rpm=rpm,
        tpm=tpm,
        fail_on=(fail_on,) if fail_on else (),
    )
    with Runner(options) as runner:
        [result] = runner.run([tape_subject(Path(tape))])
    if result.errors:
        raise TurntapeError(f"{tape}: {' '.join(result.errors)}")
    return result
