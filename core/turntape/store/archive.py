"""Captures as the store keeps them: each request as an outline, with its pieces held once."""

from collections.abc import Collection, Iterator
from itertools import batched

import msgspec
from msgspec.structs import replace

from turntape.model import Capture
from turntape.parsing.bodies import DIGEST_SIZE, Digest, Outline
from turntape.store.blocks import Blocks
from turntape.store.database import Database

_PARAMETERS_PER_QUERY = 500


class _Record(msgspec.Struct, array_like=True, gc=False):
    rest: bytes  # the capture without its bodies, as JSON, which holds integers of any size
    frame: bytes | None
    digests: bytes
    response_body: bytes | None
    occurrence: int


class Kept(msgspec.Struct, frozen=True):
    capture: Capture  # without its request body
    outline: Outline | None
    occurrence: int


_encode_capture = msgspec.json.Encoder().encode
_decode_capture = msgspec.json.Decoder(Capture).decode
_encode_record = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(_Record).decode


def record_of(capture: Capture, outline: Outline | None, occurrence: int) -> bytes:
    rest = _encode_capture(replace(capture, request_body=None, response_body=None))
    frame, digests = (outline.frame, b"".join(outline.digests)) if outline else (None, b"")
    return _encode_record(_Record(rest, frame, digests, capture.response_body, occurrence))


class Archive:
    def __init__(self, database: Database) -> None:
        self.blocks = Blocks(database)
        self._database = database

    def lacking(self, digests: Collection[Digest]) -> list[Digest]:
        held: set[Digest] = set()
        for some in batched(digests, _PARAMETERS_PER_QUERY):
            query = f"SELECT digest FROM pieces WHERE digest IN (?{', ?' * (len(some) - 1)})"
            held.update([digest for (digest,) in self._database.sql.execute(query, some)])
        return [digest for digest in digests if digest not in held]

    def piece(self, digest: Digest) -> bytes:
        return self._read("pieces WHERE digest = ?", digest)

    def kept(self, n: int) -> Kept:
        try:
            record = _decode_record(self._read("captures WHERE n = ?", n))
            capture = replace(_decode_capture(record.rest), response_body=record.response_body)
        except msgspec.DecodeError:
            raise self._database.damaged() from None
        starts = range(0, len(record.digests), DIGEST_SIZE)
        digests = [record.digests[start : start + DIGEST_SIZE] for start in starts]
        outline = None if record.frame is None else Outline(record.frame, digests)
        return Kept(capture, outline, record.occurrence)

    def whole(self, kept: Kept) -> Capture:
        body = kept.outline.join(self.piece) if kept.outline else None
        return replace(kept.capture, request_body=body)

    def of_trip(self, trip: int) -> Iterator[Kept]:
        """In an order that does not depend on which arrived first."""
        query = "SELECT capture FROM sightings WHERE trip = ? ORDER BY sighting"
        return (self.kept(n) for (n,) in self._database.sql.execute(query, (trip,)).fetchall())

    def _read(self, source: str, key: object) -> bytes:
        query = f"SELECT block, start, size FROM {source}"
        place = self._database.sql.execute(query, (key,)).fetchone()
        if place is None:
            raise self._database.damaged()
        return self.blocks.read(*place)
