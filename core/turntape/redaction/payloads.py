"""Change the text inside a body, and leave its framing valid."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress

from turntape.dialects.framing import pack_aws_frame
from turntape.jsonvalue import as_string, dig, parse

type Rewrite = Callable[[list[str]], list[str]]

_PRELUDE = struct.Struct(">III")  # total length, length of the headers, checksum of both
_CHECKSUM_BYTES = 4
_SERVER_SENT = re.compile(r"\s*(?:data|event|id|retry)?:")
_DATA = re.compile(r"^(data: ?)([^\r\n]*)", re.MULTILINE)


def rewrite_payloads(body: bytes, rewrite: Rewrite) -> bytes:
    """`rewrite` gets every payload of a stream at once, or a list of just the whole body."""
    if frames := _read_frames(body):
        return _rewrite_frames(body, frames, rewrite)
    text = _as_text(body)
    if not _SERVER_SENT.match(text):
        return _as_bytes(rewrite([text])[0])
    pieces = _DATA.split(text)  # between events, "data: ", payload, between events, ...
    pieces[2::3] = rewrite(pieces[2::3])
    pieces[::3] = [rewrite([between])[0] if between.strip() else between for between in pieces[::3]]
    return _as_bytes("".join(pieces))


def _read_frames(body: bytes) -> list[tuple[bytes, bytes]]:
    """The headers and payload of each frame of an AWS event stream."""
    frames = []
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, headers_length, checksum = _PRELUDE.unpack_from(body, start)
        is_valid = checksum == zlib.crc32(body[start : start + 8]) and length > _PRELUDE.size
        if not is_valid or start + length > len(body):
            break
        inside = body[start + _PRELUDE.size : start + length - _CHECKSUM_BYTES]
        frames.append((inside[:headers_length], inside[headers_length:]))
        start += length
    return frames


def _rewrite_frames(body: bytes, frames: list[tuple[bytes, bytes]], rewrite: Rewrite) -> bytes:
    inner = [_unwrap(payload) for _, payload in frames]
    before = [_as_text(each or payload) for each, (_, payload) in zip(inner, frames, strict=True)]
    after = rewrite(before)
    if after == before:
        return body
    written = []
    for (headers, _), is_wrapped, text in zip(frames, inner, after, strict=True):
        payload = _as_bytes(text)
        if is_wrapped:
            payload = json.dumps({"bytes": base64.b64encode(payload).decode()}).encode()
        written.append(pack_aws_frame(headers, payload))
    return b"".join(written)


def _unwrap(payload: bytes) -> bytes | None:
    """The event that an Invoke chunk carries in base64."""
    with suppress(ValueError):
        return base64.b64decode(as_string(dig(parse(payload), "bytes")))
    return None


def _as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
