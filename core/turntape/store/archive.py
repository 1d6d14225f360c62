"""Captures as the store keeps them: compressed, with each piece of a request held once."""

from collections.abc import Iterator, Mapping

import msgspec
import zstandard
from msgspec.structs import replace

from turntape.bodies import DIGEST_SIZE, Digest, Outline, digest_of
from turntape.model import Capture
from turntape.store.database import Database

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Capture).decode


class Packed(msgspec.Struct, frozen=True):
    """One row of `captures`."""

    occurrence: int
    request: bytes | None  # the digest of the frame, then those of its pieces
    data: bytes


def digests_in(request: bytes | None) -> list[Digest]:
    request = request or b""
    return [request[start : start + DIGEST_SIZE] for start in range(0, len(request), DIGEST_SIZE)]


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._decompress = zstandard.ZstdDecompressor().decompress

    def pack(self, capture: Capture, outline: Outline | None, occurrence: int) -> Packed:
        """`data` is a line of JSON, then the response body."""
        body = capture.response_body
        rest = replace(capture, request_body=None, response_body=body and b"")
        request = b"".join([digest_of(outline.frame), *outline.digests]) if outline else None
        return Packed(occurrence, request, self._compress(_encode(rest) + b"\n" + (body or b"")))

    def pack_new_pieces(self, pieces: Mapping[Digest, bytes]) -> list[tuple[Digest, bytes]]:
        """The rows of `pieces` that the store lacks."""
        held = self._database.sql.execute
        return [
            (digest, self._compress(piece))
            for digest, piece in pieces.items()
            if not held("SELECT 1 FROM pieces WHERE digest = ?", (digest,)).fetchone()
        ]

    def piece(self, digest: Digest) -> bytes:
        query = "SELECT data FROM pieces WHERE digest = ?"
        row = self._database.sql.execute(query, (digest,)).fetchone()
        return self._unpacked(row and row[0])

    def outline(self, request: bytes | None) -> Outline | None:
        digests = digests_in(request)
        return Outline(self.piece(digests[0]), digests[1:]) if digests else None

    def without_request(self, data: bytes) -> Capture:
        line, _, body = self._unpacked(data).partition(b"\n")
        capture = _decode(line)
        return replace(capture, response_body=body) if body else capture

    def whole(self, request: bytes | None, data: bytes) -> Capture:
        outline = self.outline(request)
        body = outline.join(self.piece) if outline else None
        return replace(self.without_request(data), request_body=body)

    def rows_of(self, trip: int) -> Iterator[tuple[bytes | None, bytes]]:
        """The `request` and `data` of each capture of a round trip."""
        return self._database.sql.execute(
            "SELECT request, data FROM sightings JOIN captures ON n = capture WHERE trip = ?"
            " ORDER BY sighting",  # not by arrival
            (trip,),
        )

    def _unpacked(self, data: bytes | None) -> bytes:
        try:
            return self._decompress(data or b"missing")
        except (zstandard.ZstdError, MemoryError, TypeError):
            raise self._database.damaged() from None
