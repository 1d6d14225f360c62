"""Request and reply bodies with nothing around them, pasted in order into one file."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from turntape import dialects
from turntape.jsonvalue import JsonObject
from turntape.model import Capture
from turntape_recorder.formats import oci_printed
from turntape_recorder.formats.json_scan import Found
from turntape_recorder.formats.ledger import Ledger

_ERROR_KEYS = {"error", "message", "Message", "type", "__type", "code", "request_id"}


class _Body(NamedTuple):
    data: bytes
    url: str | None


class BarePairs:
    """A reply belongs to the request before it. Either may stand alone."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._request: _Body | None = None
        self._chunks: list[bytes] = []  # of a streamed reply

    def take(self, found: Found) -> Iterator[Capture]:
        data = bytes(found.raw)
        body: JsonObject = msgspec.json.decode(data)
        if oci_printed.is_printed(body):
            body = oci_printed.as_sent(body)
            data = msgspec.json.encode(body)
        side, url = dialects.url_for_body(body) or (None, None)
        if side == "request":
            yield from self.finish()
            self._request = _Body(data, url)
        elif found.is_listed and self._request:
            self._chunks.append(data)
        else:
            if self._chunks:
                yield from self.finish()
            if url or (self._request and body and body.keys() <= _ERROR_KEYS):
                yield self._pair(_Body(data, url))
            else:
                self._ledger.skip_stranger(found.line)

    def finish(self) -> Iterator[Capture]:
        if self._request:
            yield self._pair(self._streamed_reply())

    def _streamed_reply(self) -> _Body | None:
        chunks, self._chunks = self._chunks, []
        if not chunks:
            return None
        data = chunks[0] if len(chunks) == 1 else b"[%b]" % b",".join(chunks)
        _, url = dialects.url_for_body(msgspec.json.decode(data)) or (None, None)
        return _Body(data, url)

    def _pair(self, reply: _Body | None) -> Capture:
        request, self._request = self._request, None
        absent = "reply after this request" if request else "request before this reply"
        return Capture(
            kind="file",
            origin=self._ledger.next_origin(),
            url=_url(request and request.url, reply and reply.url),
            request_body=request.data if request else None,
            response_body=reply.data if reply else None,
            missing=None if request and reply else f"The file has no {absent}. Paste it in.",
        )


def _url(of_request: str | None, of_reply: str | None) -> str:
    """A plain request fits several APIs, and a reply fits one."""
    return of_reply or of_request or ""
