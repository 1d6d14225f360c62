"""One test's traffic: answered from its tape or, when recording, sent on and kept."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import pytest

from turntape.dialects.base import WireReply
from turntape.display import visible
from turntape.errors import TurntapeError
from turntape.model import Capture, Conversation, Request, RoundTrip, Usage
from turntape.parsing.exchange import endpoint_of, read_request
from turntape.tape import Tape, read_tape
from turntape_replay.credentials import variables_set
from turntape_replay.generate import tape_at
from turntape_replay.oci_agent import dummy_config
from turntape_replay.player import Miss, Player, ignoring
from turntape_replay.pytest_plugin.clients import Keep
from turntape_replay.pytest_plugin.interception import intercepting, sockets_guarded
from turntape_replay.pytest_plugin.options import options_of, several
from turntape_replay.pytest_plugin.recording import Recording
from turntape_replay.throttle import Throttle

if TYPE_CHECKING:
    from turntape_replay.report import Report


@contextmanager
def running(item: pytest.Item) -> Iterator["Run"]:
    with _as_failure():
        run = Run(item)
    with run.cleanup:
        run.cleanup.enter_context(intercepting(run))
        if run.offline:
            run.cleanup.enter_context(sockets_guarded(run.on_connect))
            run.cleanup.enter_context(variables_set(dummy_config(run.player.tape)))
        yield run
    run.fail_on_miss()  # in the teardown of another fixture
    if run.outcomes == {"passed"}:  # A failed run never replaces a good tape.
        with _as_failure():
            run.save()


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except TurntapeError as error:
        raise pytest.fail.Exception(visible(str(error)), pytrace=False) from None


class Run:
    def __init__(self, item: pytest.Item) -> None:
        self.item = item
        self.options = options = options_of(item)
        self.mode: str = item.config.getoption("turntape_mode")
        self.offline = self.mode == "replay"
        self.allow_unused = options.allow_unused
        self.cleanup = ExitStack()
        self.outcomes: set[str] = set()  # of the test and its subtests
        self._path = Path(options.tape)
        self._misses: list[str] = []
        self._went_live = False
        self._recording = Recording()
        self.throttle = Throttle(options.rpm, options.tpm, several(options.refuse))
        self.player = Player(
            ignoring(self._tape(), several(options.ignore)),
            real_tools=options.tools == "real",
            allow_repeats=options.allow_repeats,
            throttle=self.throttle if self.offline else None,
        )

    @property
    def round_trips(self) -> list[RoundTrip]:
        return self.player.played if self.offline else self._recording.round_trips

    def recorded(self) -> list[Conversation]:
        return self._recording.conversations()

    def answer(self, sent: Capture) -> WireReply | Keep | None:
        if not self.offline:
            return self._record(sent)
        answer = self.player.answer(sent)
        return self.miss(self._report().miss(answer).plain) if isinstance(answer, Miss) else answer

    def on_connect(self, host: str) -> None:
        if not self.player.real_tools:
            self.miss(
                f"The test tried to reach {visible(host)} with a client that turntape does not "
                "answer. If that is a tool, add tools='real' to the marker. If it is the model, "
                "run the program under `turntape replay`."
            )

    def miss(self, report: str) -> NoReturn:
        """pytest's failure is no Exception, so SDKs neither retry it nor wrap it."""
        self._misses.append(report)
        pytest.fail(report, pytrace=False)

    def fail_on_miss(self) -> None:
        misses, self._misses = self._misses, []
        if misses:
            raise pytest.fail.Exception(misses[0], pytrace=False) from None

    def fail_on_unused(self) -> None:
        if self.offline and self.player.unused and not self.allow_unused:
            pytest.fail(self._report().unused(self.player.unused).plain, pytrace=False)

    def save(self) -> None:
        if not (self._went_live and self._recording.round_trips):
            return
        redact = self.options.redact
        patterns = () if redact is True else several(redact) if redact else None
        self._recording.save(self._path, patterns, is_shared=self.options.allow_unused)

    def _record(self, sent: Capture) -> WireReply | Keep | None:
        if endpoint := endpoint_of(sent.method, sent.url):
            request = read_request(sent) or Request()
            if refusal := self.throttle.refusal(endpoint.dialect.NAME, request, Usage()):
                return refusal  # It is the test's own, so it stays off the tape.
        elif self.player.real_tools or _never_ends(sent):
            return None
        replays = self.mode == "missing" and self.player.tape.conversations
        if replays and isinstance(answer := self.player.answer(sent), WireReply):
            return self._recording.keep(sent, answer)
        self._went_live = True
        return partial(self._recording.keep, sent)

    def _tape(self) -> Tape:
        exists = self._path.exists()
        if self.offline and not exists:
            name, command = self._relative(self._path), self._command("missing")
            raise TurntapeError(f"There is no tape {name}. Record it: {command}")
        return read_tape(self._path) if exists and self.mode != "record" else tape_at(self._path)

    def _report(self) -> "Report":
        from turntape_replay.report import Report  # rich is slow to import, and seldom needed.

        return Report(
            tape=self.player.tape,
            tape_name=self._relative(self._path),
            record_again=self._command("record"),
            use_real_tools="add tools='real' to the marker",
            allow_repeats="add allow_repeats=True to the marker",
        )

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self.item.config.invocation_params.dir)

    def _command(self, mode: str) -> str:
        test = f"{self._relative(self.item.path)}::{self.item.nodeid.partition('::')[2]}"
        return f"pytest {shlex.quote(test)} --turntape-mode={mode}"


def _never_ends(sent: Capture) -> bool:
    """An MCP client listens on such a stream for as long as it runs."""
    return sent.method == "GET" and "event-stream" in sent.request_headers.get("accept", "")
