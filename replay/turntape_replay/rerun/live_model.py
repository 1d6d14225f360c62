"""Ask a live model, within the run's limits."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from urllib.parse import quote

import httpx
from msgspec.structs import replace

from turntape import dialects, prices
from turntape.analysis.figures import tokens_of
from turntape.dialects.base import WireRequest
from turntape.errors import TurntapeError
from turntape.jsonvalue import as_object, as_text, parse
from turntape.model import Capture, Failure, Origin, Request, RoundTrip, Usage
from turntape.parsing.exchange import endpoint_of, round_trip
from turntape.redaction import scrub
from turntape_replay.rerun.endpoint import Endpoint
from turntape_replay.rerun.failures import answer_of, explain, failure_of, wait_before_retry_s
from turntape_replay.rerun.fitting import fitted
from turntape_replay.rerun.options import Options
from turntape_replay.rerun.pacing import Pace
from turntape_replay.rerun.preparing import AGENT_API

_MOST_FAILURES_IN_A_ROW = 10


class _NoReplyError(TurntapeError):
    """The server's doing, unlike a limit that the user set."""


class LiveModels:
    """The endpoints of one run. Safe to share between threads."""

    def __init__(self, options: Options, pace: Pace, warn: Callable[[str], object]) -> None:
        self._options, self._pace, self._warn = options, pace, warn
        self._waited_on: set[int | None] = set()  # statuses
        self._endpoints: dict[str, Endpoint | TurntapeError] = {}
        self._failures: Counter[tuple[str, str | None]] = Counter()
        self._given_up: dict[tuple[str, str | None], str] = {}
        self._lock = threading.Lock()

    def ask(self, api: str, request: Request, estimate: Usage) -> RoundTrip:
        """A round trip with a whole reply, or a `TurntapeError` that says what to do."""
        model = (api, request.model)
        if reason := self._given_up.get(model):
            raise TurntapeError(reason)
        try:
            trip = self._ask_patiently(self._endpoint(api), request, estimate)
        except _NoReplyError as error:
            self._failures[model] += 1
            if self._failures[model] >= _MOST_FAILURES_IN_A_ROW:
                self._given_up[model] = str(error)
            raise
        self._failures[model] = 0
        return trip

    @contextmanager
    def agent_session(self, request: Request) -> Iterator[str]:
        """A new session with the OCI agent that `request` is for, ended afterwards."""
        endpoint = self._endpoint(AGENT_API)
        chat = endpoint.dialect.write_request(request)
        path = chat.path.replace("/actions/chat", "/sessions")
        opening = replace(chat, path=path, body=b'{"displayName":"turntape rerun"}')
        capture = _exchange(endpoint, opening)
        session_id = as_text(as_object(parse(capture.response_body)).get("id"))
        if session_id is None:
            trip = _read(capture, endpoint.url_for(chat.path), request)
            raise TurntapeError(explain(trip, trip.error or Failure(code="no session"), endpoint))
        try:
            yield session_id
        finally:
            with suppress(httpx.HTTPError, TurntapeError):  # It also expires by itself.
                ending = replace(chat, path=f"{path}/{quote(session_id, safe='')}", body=b"")
                endpoint.send(ending, "DELETE")

    def close(self) -> None:
        for endpoint in list(self._endpoints.values()):
            if isinstance(endpoint, Endpoint):
                endpoint.close()

    def _endpoint(self, api: str) -> Endpoint:
        with self._lock:
            if api not in self._endpoints:
                try:
                    found = Endpoint(
                        dialects.named(api), self._options.base_url, self._options.profile
                    )
                    self._endpoints[api] = found
                except TurntapeError as error:  # A search for credentials can take seconds.
                    self._endpoints[api] = error
        if isinstance(endpoint := self._endpoints[api], TurntapeError):
            raise TurntapeError(str(endpoint))
        return endpoint

    def _ask_patiently(self, endpoint: Endpoint, request: Request, estimate: Usage) -> RoundTrip:
        api = endpoint.dialect.NAME
        wire = endpoint.dialect.write_request(fitted(request, api))
        if endpoint_of("POST", str(endpoint.url_for(wire.path))) is None:
            raise TurntapeError(
                f"{api} has no model like {request.model!r}. Give one with --model."
            )
        tries = 1
        while failure := failure_of(trip := self._paced(endpoint, wire, request, estimate)):
            if (wait_s := wait_before_retry_s(trip, failure, tries)) is None:
                raise _NoReplyError(explain(trip, failure, endpoint))
            if wait_s and trip.status not in self._waited_on:
                self._waited_on.add(trip.status)
                self._warn(f"{answer_of(trip, failure, endpoint)}. Waiting, to try again.")
            self._pace.hold(wait_s)
            tries += 1
        return trip

    def _paced(
        self, endpoint: Endpoint, wire: WireRequest, request: Request, estimate: Usage
    ) -> RoundTrip:
        cost = prices.cost(request.model, estimate, api=endpoint.dialect.NAME, host=endpoint.host)
        if cost is None and self._options.max_cost is not None:
            raise TurntapeError(
                f"No price is known for {request.model}, so --max-cost cannot be kept. "
                "Leave it out, and bound the run with --sample."
            )
        tokens = (estimate.input_tokens or 0) + (estimate.output_tokens or 0)
        with self._pace.call(tokens, cost or 0) as charge:
            trip = _read(_exchange(endpoint, wire), endpoint.url_for(wire.path), request)
            if trip.error:
                charge.tokens, charge.cost = 0, 0
            elif (counted := tokens_of(trip)) is not None:
                charge.tokens, charge.cost = counted, prices.trip_cost(trip) or 0
        return trip


def _exchange(endpoint: Endpoint, wire: WireRequest) -> Capture:
    capture = Capture(kind="proxy", origin=Origin("rerun", 0), url="", started=datetime.now(UTC))
    start_s = time.monotonic()
    try:
        response = endpoint.send(wire)
    except (httpx.ConnectError, httpx.ProxyError, httpx.ConnectTimeout) as error:
        fix = (
            "If you trust it, name its CA's file in SSL_CERT_FILE, or for Bedrock in AWS_CA_BUNDLE."
            if "CERTIFICATE_VERIFY_FAILED" in str(error)
            else "Start the server, or check --base-url and your network."
        )
        raise _NoReplyError(f"{endpoint} cannot be reached ({error}). {fix}") from None
    except httpx.HTTPError as error:
        return replace(capture, broken=str(error) or type(error).__name__)
    return replace(
        capture,
        status=response.status_code,
        response_headers=dict(response.headers),
        response_body=response.content,
        duration_ms=round((time.monotonic() - start_s) * 1000, 1),
    )


def _read(capture: Capture, url: httpx.URL, request: Request) -> RoundTrip:
    trip = round_trip(scrub(replace(capture, url=str(url))))
    assert trip
    return replace(trip, request=request, model=request.model)
