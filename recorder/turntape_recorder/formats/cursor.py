"""A position in a stream of bytes, which holds little more than what is being looked at."""

import re

from turntape_recorder.formats.streams import Chunks

_CONTEXT = 256  # bytes kept behind the position, and the most that a skip pattern may look at
_STEP = 2**18


class Cursor:
    def __init__(self, chunks: Chunks) -> None:
        self.line = 1
        self._chunks = chunks
        self._data = b""
        self._position = 0
        self._line_end = -1  # of the current line, or of the data; stale once it is passed

    def load(self, size: int) -> int:
        """Have `size` bytes at hand, if the stream has that many. Gives how many are at hand."""
        available = len(self._data) - self._position
        if available >= size:
            return available
        more = []
        while available < size + _STEP and (chunk := next(self._chunks, None)) is not None:
            more.append(chunk)
            available += len(chunk)
        if more:
            kept = min(self._position, _CONTEXT)
            self._data = b"".join([memoryview(self._data)[self._position - kept :], *more])
            self._position, self._line_end = kept, -1
        return available

    def view(self, size: int) -> memoryview:
        return memoryview(self._data)[self._position : self._position + size]

    def startswith(self, prefix: bytes | tuple[bytes, ...]) -> bool:
        return self._data.startswith(prefix, self._position)

    def line_length(self) -> int:
        """How much of the rest of the line is at hand."""
        if self._line_end < self._position:
            end = self._data.find(b"\n", self._position)
            self._line_end = len(self._data) if end < 0 else end
        return self._line_end - self._position

    def rest_of_line(self, most: int) -> bytes:
        self.load(2 * most)
        return bytes(self.view(min(self.line_length(), most)))

    def indent(self) -> int:
        before = self._data[max(0, self._position - _CONTEXT) : self._position]
        _, line_break, line = before.rpartition(b"\n")
        is_whole = line_break or len(before) < _CONTEXT
        return len(line) - len(line.lstrip()) if is_whole else 0

    def advance(self, size: int) -> None:
        end = self._position + size
        if end > self._line_end:
            self.line += self._data.count(b"\n", self._position, end)
        self._position = end

    def take(self, pattern: re.Pattern[bytes]) -> bytes:
        """Pass over what `pattern` matches here, among the bytes at hand."""
        match = pattern.match(self._data, self._position)
        taken = match[0] if match else b""
        self.advance(len(taken))
        return taken

    def skip_to(self, pattern: re.Pattern[bytes]) -> None:
        """Go to the next match, or to the end of the stream."""
        while True:
            available = self.load(2 * _CONTEXT)
            sure = available if available < 2 * _CONTEXT else available - _CONTEXT
            match = pattern.search(self._data, self._position)
            self.advance(min(sure, match.start() - self._position) if match else sure)
            if sure == available or (match and match.start() == self._position):
                return

    def substitute(self, data: bytes) -> None:
        """Overwrite the bytes here with as many others."""
        end = self._position + len(data)
        self._data = self._data[: self._position] + data + self._data[end:]
