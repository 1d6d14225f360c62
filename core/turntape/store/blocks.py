"""Small texts compress badly alone, so the store packs neighbours into compressed blocks."""

from collections.abc import Sequence

import msgspec
import zstandard

from turntape.store.database import Database

type Place = tuple[int, int, int]  # block, start, size

_BLOCK_BYTES = 64 * 1024
_CACHED_BYTES = 8 * 2**20


class Packed(msgspec.Struct, frozen=True):
    """Compressed blocks that are not stored yet. Its places count them from 0."""

    blocks: list[bytes]
    places: list[Place]


class Blocks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._compress = zstandard.ZstdCompressor(level=1, write_checksum=True).compress
        self._decompress = zstandard.ZstdDecompressor().decompress
        self._cache: dict[int, bytes] = {}
        self._cached_bytes = 0

    def pack(self, texts: Sequence[bytes]) -> Packed:
        blocks: list[bytes] = []
        places: list[Place] = []
        first = filled = 0
        for count, text in enumerate(texts, 1):
            places.append((len(blocks), filled, len(text)))
            filled += len(text)
            if filled >= _BLOCK_BYTES or count == len(texts):
                blocks.append(self._compress(b"".join(texts[first:count])))
                first, filled = count, 0
        return Packed(blocks, places)

    def write(self, packed: Packed) -> list[Place]:
        """Gives where each text now is."""
        insert = self._database.sql.execute
        numbers = [
            insert("INSERT INTO blocks (data) VALUES (?)", (block,)).lastrowid or 0
            for block in packed.blocks
        ]
        return [(numbers[block], start, size) for block, start, size in packed.places]

    def read(self, block: int, start: int, size: int) -> bytes:
        return self._content(block)[start : start + size]

    def size(self, block: int) -> int:
        return len(self._content(block))

    def forget(self) -> None:
        """A block's number comes back only if the transaction that made it is rolled back."""
        self._cache, self._cached_bytes = {}, 0

    def _content(self, block: int) -> bytes:
        if block not in self._cache:
            if self._cached_bytes > _CACHED_BYTES:
                self.forget()
            row = self._database.sql.execute("SELECT data FROM blocks WHERE n = ?", (block,))
            try:
                self._cache[block] = self._decompress(row.fetchone()[0])
            except (zstandard.ZstdError, MemoryError, TypeError):
                raise self._database.damaged() from None
            self._cached_bytes += len(self._cache[block])
        return self._cache[block]
