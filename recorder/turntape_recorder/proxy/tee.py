"""The addon that copies model and tool traffic as it passes. It parses nothing."""

import itertools
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from mitmproxy.http import Headers, HTTPFlow, Message, Request

from turntape.bounds import MAX_RECORD_BYTES, in_mib
from turntape.model import Capture, Origin
from turntape_recorder.proxy.notices import Tell
from turntape_recorder.proxy.selection import Kind, Selection

_OWN_HEADERS = "x-turntape-"
_TOO_LARGE = f"A body was larger than {in_mib(MAX_RECORD_BYTES)}, so the proxy did not keep it."


class Call:
    """One recorded request, until its response has ended."""

    def __init__(self, flow: HTTPFlow, kind: Kind) -> None:
        self.flow = flow
        self.kind = kind
        # Taken now, since the request is still to be readdressed and to lose headers.
        self._url = _printable(flow.request.url.encode(errors="surrogateescape"))
        self._request_headers = _as_dict(flow.request.headers)
        self._body: bytearray | None = bytearray()  # None: it grew too large
        self._first_byte: float | None = None

    def copy(self, chunk: bytes) -> bytes:
        """mitmproxy would drop the chunk if this raised."""
        try:
            if chunk and self._body is not None:
                self._first_byte = self._first_byte or time.time()
                self._body += chunk
                if len(self._body) > MAX_RECORD_BYTES:
                    self._body = None
        except MemoryError:
            self._body = None
        return chunk

    def capture(self, index: int, tags: dict[str, str], broken: str | None) -> Capture:
        request, response = self.flow.request, self.flow.response
        if response and response.raw_content and self._first_byte is None:
            self.copy(response.raw_content)  # Another addon answered, so nothing was streamed.
        began = request.timestamp_start
        is_whole = self._body is not None and not request.stream
        return Capture(
            kind="proxy",
            origin=Origin("proxy", index),
            method=request.method,
            url=self._url,
            request_headers=self._request_headers,
            request_body=request.raw_content,
            status=response.status_code if response else None,
            response_headers=_as_dict(response.headers) if response else {},
            response_body=bytes(self._body) if response and self._body is not None else None,
            started=datetime.fromtimestamp(began, UTC),
            first_byte_ms=self._first_byte and _milliseconds(self._first_byte - began),
            duration_ms=_milliseconds(time.time() - began),
            broken=broken,
            missing=None if is_whole else _TOO_LARGE,
            is_tool=self.kind == "tool",
            tags=tags,
        )


class Tee:
    """Gives each finished call to `submit`. It leaves other traffic alone."""

    def __init__(
        self,
        selection: Selection,
        tags: Iterable[str],
        submit: Callable[[Capture], None],
        tell: Tell,
    ) -> None:
        self.requests_seen = 0
        self._selection = selection
        self._tags = dict(map(_read_tag, tags))
        self._submit = submit
        self._tell = tell
        self._open: dict[str, Call] = {}
        self._indexes = itertools.count()

    def is_recording(self, flow: HTTPFlow) -> bool:
        return flow.id in self._open

    def is_idle(self) -> bool:
        return not self._open

    def requestheaders(self, flow: HTTPFlow) -> None:
        if flow.response:  # It was turned away.
            return
        self.requests_seen += 1
        if kind := self._selection.kind_of(flow.request):
            self._open[flow.id] = Call(flow, kind)
            if _declared_size(flow.request) > MAX_RECORD_BYTES:
                flow.request.stream = True
        _drop_own_headers(flow.request)

    def request(self, flow: HTTPFlow) -> None:
        call = self._open.get(flow.id)
        if call and call.kind == "maybe mcp" and not _may_be_json_rpc(flow.request):
            del self._open[flow.id]

    def responseheaders(self, flow: HTTPFlow) -> None:
        if (call := self._open.get(flow.id)) and flow.response:
            other = flow.response.stream  # In the user's own mitmproxy, another addon's.
            flow.response.stream = (
                (lambda chunk: other(call.copy(chunk))) if callable(other) else call.copy
            )

    def response(self, flow: HTTPFlow) -> None:
        self._finish(flow, None)

    def error(self, flow: HTTPFlow) -> None:
        self._finish(flow, (flow.error and flow.error.msg) or "The connection failed.")

    def done(self) -> None:
        for call in list(self._open.values()):
            self._finish(call.flow, "The proxy stopped first.")

    def _finish(self, flow: HTTPFlow, broken: str | None) -> None:
        if call := self._open.pop(flow.id, None):
            try:
                self._submit(call.capture(next(self._indexes), self._tags, broken))
            except Exception as error:
                self._tell(f"A call passed, but could not be recorded: {type(error).__name__}.")


def _read_tag(tag: str) -> tuple[str, str]:
    key, _, value = tag.partition("=")
    return key.strip(), value.strip()


def _declared_size(message: Message) -> int:
    length = message.headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def _may_be_json_rpc(request: Request) -> bool:
    return b'"jsonrpc"' in (request.raw_content or b"") or "content-encoding" in request.headers


def _drop_own_headers(request: Request) -> None:
    """A signature names the headers that it covers, and would break without one of them."""
    for name in [name for name in map(str.lower, request.headers) if name.startswith(_OWN_HEADERS)]:
        if name not in (request.headers.get("authorization", "") + request.path).lower():
            del request.headers[name]


def _as_dict(headers: Headers) -> dict[str, str]:
    joined: dict[str, str] = {}
    for raw_name, raw_value in headers.fields:
        name, value = _printable(raw_name.lower()), _printable(raw_value)
        joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined


def _printable(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def _milliseconds(seconds: float) -> float:
    return round(max(seconds, 0) * 1000, 2)
