"""Captures as they were recorded: their bodies, and their headers."""

from collections.abc import Iterable

import msgspec

from turntape.dialects.framing import read_events
from turntape.jsonvalue import dump
from turntape.model import Capture
from turntape_viewer.text.sequence.figures import joined
from turntape_viewer.tui.pages import content
from turntape_viewer.tui.pages.content import GAP, Pieces


def bodies(captures: Iterable[Capture], *, response_first: bool) -> Pieces:
    for capture in captures:
        sides = [
            ("Request", f"{capture.method} {capture.url}", capture.request_body),
            ("Response", _outcome(capture), capture.response_body),
        ]
        for title, note, body in reversed(sides) if response_first else sides:
            yield from content.heading(title, note)
            yield from _body(body, capture)
            yield GAP


def headers(captures: Iterable[Capture]) -> Pieces:
    for capture in captures:
        if capture.log:
            yield from content.heading("Log record", "a log keeps no headers")
            yield from content.value(msgspec.to_builtins(capture.log))
        else:
            yield from content.heading("Request", f"{capture.method} {capture.url}")
            yield from content.fields(capture.request_headers.items())
            yield GAP
            yield from content.heading("Response", _outcome(capture))
            yield from content.fields(capture.response_headers.items())
        yield GAP
    yield from content.remark("Only headers that are known to hold no credentials are kept.")


def _outcome(capture: Capture) -> str:
    return joined(str(capture.status or ""), capture.broken)


def _body(body: bytes | None, capture: Capture) -> Pieces:
    if body is None:
        return content.remark(capture.missing or "No body was recorded.")
    if b"\0" in body and (events := read_events(body)):  # A binary stream has no text to show.
        return content.indented(dump(events))
    return content.indented(body.decode(errors="replace"))
