"""Tell what each JSON object in a text is, and open the envelopes among them."""

import re
from collections.abc import Iterator

import msgspec

from turntape.model import Capture
from turntape_recorder.formats import bedrock_log, cassette, envelopes, har
from turntape_recorder.formats.bare import BarePairs
from turntape_recorder.formats.bedrock_log import Record
from turntape_recorder.formats.json_objects import fields_of
from turntape_recorder.formats.json_scan import Broken, Found, Piece, Prose, Quoted, scan
from turntape_recorder.formats.ledger import Ledger

type Items = Iterator[Capture | Record]

_MOST_ENVELOPES = 8
_DECORATION = re.compile(rb"#|//|--|\W*$")
_FENCE = (b"```", b"~~~")


class TextReader:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._bare = BarePairs(ledger)
        self._record_line: int | None = None  # of the last log record, unless prose came after it
        self._is_markdown = False
        self._envelopes = 0

    def read(self, piece: Piece) -> Items:
        match piece:
            case Found():
                try:
                    yield from self._object(piece)
                except ValueError as error:
                    self._ledger.skip(self._place(piece.line), f"it is unreadable ({error})")
                except RecursionError:
                    self._ledger.skip(self._place(piece.line), "it is nested too deeply")
            case Quoted(line, text):
                yield from self.read_message(line, text.encode())
            case Prose():
                self._prose(piece)
            case Broken(line, reason):
                self._ledger.pass_over()
                self._ledger.skip(self._place(line), reason)

    def read_message(self, line: int, text: bytes) -> Items:
        """The text of one log event, or of a batch of them."""
        self._ledger.miss()  # until a record comes of it
        for piece in scan(iter([text])):
            if not isinstance(piece, Prose):
                yield from self._inside(piece._replace(line=line))

    def finish(self) -> Items:
        return self._bare.finish()

    def _object(self, found: Found) -> Items:
        fields, ledger = found.fields, self._ledger
        if bedrock_log.is_record(fields):
            yield self._log_record(found)
        elif cassette.is_interaction(fields):
            yield cassette.read_interaction(msgspec.json.decode(found.raw), ledger.next_origin())
        elif har.is_entry(fields):
            yield har.read_entry(found.raw, ledger.next_origin())
        elif (message := envelopes.message_of(fields)) is not None:
            yield from self.read_message(found.line, message)
        elif (entries := envelopes.listed_entries(fields)) is not None:
            ledger.miss()
            if envelopes.is_partial_query(fields):
                ledger.report(None, "the query had not finished. Get its results again.")
            for entry in entries:
                yield from self._entry(found.line, entry)
        else:
            yield from self._bare.take(found)

    def _log_record(self, found: Found) -> Record:
        record = bedrock_log.read_record(found.fields, self._ledger.next_origin())
        if record.capture.started is None and found.fields.get("timestamp"):
            advice = "Write it as 2026-03-02T09:30:00Z."
            self._ledger.report(
                self._place(found.line), f"kept a record without its time. {advice}"
            )
        self._record_line = None if self._envelopes else found.line
        return record

    def _entry(self, line: int, raw: msgspec.Raw) -> Items:
        if memoryview(raw)[0] == ord("{"):
            return self._inside(Found(line, raw, fields_of(raw)))
        return self.read_message(line, bytes(raw))

    def _inside(self, piece: Piece) -> Items:
        if self._envelopes >= _MOST_ENVELOPES:
            piece = Broken(piece.line, f"it lies inside more than {_MOST_ENVELOPES} envelopes")
        self._envelopes += 1
        try:
            yield from self.read(piece)
        finally:
            self._envelopes -= 1

    def _place(self, line: int) -> str:
        return f"line {line}, record {self._ledger.count}" if self._envelopes else f"line {line}"

    def _prose(self, prose: Prose) -> None:
        """Prose may stand around records. Right under a line of JSON Lines, it was a record."""
        self._is_markdown |= prose.text.startswith(_FENCE)
        is_harmless = _DECORATION.match(prose.text) or envelopes.SET_UP_MESSAGE in prose.text
        if self._record_line == prose.line - 1 and not (self._is_markdown or is_harmless):
            self._record_line = prose.line
            self._ledger.pass_over()
            self._ledger.skip(f"line {prose.line}", "it is not JSON")
        else:
            self._ledger.miss()
