"""Headers, bodies and times, as files of recorded HTTP traffic have them."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import brotli

from turntape import bounds
from turntape.jsonvalue import Json
from turntape_recorder.formats.compression import decompressed
from turntape_recorder.locations import UnreadableError

_REDACTED = "**REDACTED**"


def headers_of(pairs: Iterable[tuple[Json, Json]]) -> dict[str, str]:
    """Names in lower case, with repeated values joined and blanked-out ones left out."""
    values: dict[str, list[str]] = {}
    for name, given in pairs:
        for value in given if isinstance(given, list) else [given]:
            if value is not None and (text := _text(value)) != _REDACTED:
                values.setdefault(_text(name).lower(), []).append(text)
    return {name: ", ".join(texts) for name, texts in values.items()}


def body_of(body: bytes | None, headers: dict[str, str]) -> bytes | None:
    """The body decompressed, as far as it goes. A header may claim what was already undone."""
    if not body:
        return body
    limit = bounds.MAX_RECORD_BYTES + 1
    with suppress(brotli.error, zlib.error):
        match headers.get("content-encoding", "").lower():
            case "br" if not body.startswith((b"{", b"data:", b"event:")):
                body = brotli.Decompressor().process(body, output_buffer_limit=limit) or body
            case "deflate":
                body = zlib.decompressobj().decompress(body, limit) or body
    content = bytearray()
    with suppress(UnreadableError):
        for chunk in decompressed(iter([body])):
            content += chunk
            if len(content) >= limit:
                raise ValueError(f"a body is over the limit of {bounds.in_mib(limit)}")
    return bytes(content) or body


def moment_of(value: Json) -> datetime | None:
    """An ISO 8601 time, an HTTP date, or seconds or milliseconds since 1970. UTC unless stated."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        if isinstance(value, str):
            text = value.strip().upper()
            if text[:4].isdigit():
                moment = datetime.fromisoformat(text.removesuffix(" UTC").replace("/", "-"))
            else:
                moment = parsedate_to_datetime(text)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _text(value: Json) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
