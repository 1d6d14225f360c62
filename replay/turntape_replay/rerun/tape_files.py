"""Read tapes whole. As a source, a tape gives its round trips but not its rules."""

import functools
import re
import sys
from io import BufferedReader
from pathlib import Path

from turntape import bounds, safe_yaml
from turntape.errors import TurntapeError
from turntape.tape.reading import tape_in
from turntape_recorder.formats.compression import codec_name, decompressed
from turntape_recorder.formats.streams import Chunks, as_utf8, peek, whole
from turntape_recorder.locations import UnreadableError
from turntape_replay.rerun.preparing import has_chat
from turntape_replay.rerun.results import Subject

STDIN = "<stdin>"
TAPE_NAME = re.compile(r"\.tape\.(ya?ml|json)(\.gz|\.zst)?$", re.IGNORECASE)

_YAML_NAME = re.compile(r"\.ya?ml$", re.IGNORECASE)
_VERSION_LINE = re.compile(rb"""^(\xef\xbb\xbf)?({\s*)?["']?turntape["']?\s*:\s*\d""", re.MULTILINE)
_CHUNK_BYTES = 2**20


def tapes_at(source: str) -> list[Subject]:
    """The tape that `source` is, or those under it. None of either: it is some other source."""
    if source == "-":
        stdin = sys.stdin.buffer
        is_tape = isinstance(stdin, BufferedReader) and _VERSION_LINE.search(stdin.peek())
        return [_subject(STDIN, stdin.read(bounds.MAX_YAML_BYTES + 1), None)] if is_tape else []
    found = [Path(source)]
    for folder, folders, names in Path(source).walk():
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [folder / n for n in names if TAPE_NAME.search(n) or _YAML_NAME.search(n)]
    return [tape_subject(path) for path in sorted(found) if path.is_file() and _is_tape(path)]


def tape_subject(path: Path) -> Subject:
    try:
        with path.open("rb") as file:
            is_compressed = codec_name(file.peek())
            text = whole(_text_of(file), bounds.MAX_YAML_BYTES)
    except OSError as error:
        raise TurntapeError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnreadableError as error:
        raise TurntapeError(f"{path}: {error}") from None
    return _subject(str(path), text, None if is_compressed else path)


def _text_of(file: BufferedReader) -> Chunks:
    return as_utf8(decompressed(iter(functools.partial(file.read, _CHUNK_BYTES), b"")))


def _is_tape(path: Path) -> bool:
    if TAPE_NAME.search(path.name):
        return True
    size = bounds.MAX_YAML_BYTES if _YAML_NAME.search(path.name) else _CHUNK_BYTES
    try:
        with path.open("rb") as file:
            return _VERSION_LINE.search(peek(_text_of(file), size)[0]) is not None
    except UnreadableError:  # A damaged log, which is still read as far as it goes.
        return False


def _subject(name: str, text: bytes, path: Path | None) -> Subject:
    """Refuse a tape that could pass only because something in it is never checked."""
    tape = tape_in(safe_yaml.load(text, name), name, text)
    if not any(map(has_chat, tape.conversations)):
        raise TurntapeError(
            f"{name} holds no chat with a reply, so there is nothing to compare. Record it again."
        )
    last_turn = max(trip.turn or 1 for trip in tape.round_trips)
    if (named := max(tape.expect.turns, default=0)) > last_turn:
        raise TurntapeError(
            f"{name}: `expect` has rules for turn {named}, but the last is {last_turn}. "
            "Correct the number."
        )
    return Subject(name, tape, path)
