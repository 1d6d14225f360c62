"""Choose what to rerun."""

import hashlib
import re
from collections.abc import Container, Iterable, Sequence
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from turntape import bounds, safe_yaml
from turntape.analysis.turn_paths import turn_paths
from turntape.errors import TurntapeError
from turntape.filters import Filters
from turntape.model import Conversation, TripSummary
from turntape.store import Store
from turntape.tape import Tape, read_tape
from turntape.tape.reading import tape_in
from turntape_recorder.importer import import_sources
from turntape_replay.rerun.preparing import is_rerunnable
from turntape_replay.rerun.results import Subject

_TAPE_SUFFIXES = (".tape.yaml", ".tape.yml")
_YAML_SUFFIXES = (".yaml", ".yml")
_VERSION_LINE = re.compile(rb"""^(\xef\xbb\xbf)?({\s*)?["']?turntape["']?\s*:\s*\d""", re.MULTILINE)
_START_BYTES = 64 * 1024


def tapes_at(source: str) -> list[Path]:
    """The tape that `source` is, or those under it. None of either: it is some other source."""
    path = Path(source)
    if not path.is_dir():
        return [path] if _is_tape(path) else []
    found = []
    for folder, folders, names in path.walk():
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [folder / name for name in names if name.lower().endswith(_YAML_SUFFIXES)]
    return sorted(filter(_is_tape, found))


def tape_subject(path: Path) -> Subject:
    return _checked(Subject(str(path), read_tape(path), path))


def piped_tape(stream: BinaryIO) -> Subject | None:
    """None, with nothing consumed, if what is piped in is some other source."""
    if not (isinstance(stream, BufferedReader) and _VERSION_LINE.search(stream.peek())):
        return None
    text = stream.read(bounds.MAX_YAML_BYTES + 1)
    return _checked(Subject("<stdin>", tape_in(safe_yaml.load(text, "<stdin>"), "<stdin>", text)))


def choose(
    tapes: Sequence[Subject],
    store: Store | None,
    filters: Filters,
    prefix: str | None,
    sample: int | None,
) -> list[Subject]:
    """The conversations that pass, from tapes and from a store."""
    taped = [(each.name, id_) for each in tapes for id_ in _taped_ids(each, filters, prefix)]
    stored = [("", id_) for id_ in _stored_ids(store, filters, prefix)] if store else []
    chosen: dict[tuple[str, str], Conversation | None] = {}
    for key in _shuffled(taped + stored):
        if len(chosen) == sample:
            break
        conversation = store.conversation(key[1]) if store and not key[0] else None
        if conversation is None or _has_chat(conversation):
            chosen[key] = conversation
    subjects = [_narrowed(each, chosen) for each in tapes] + [
        Subject(conversation.id, Tape(conversations=(conversation,)))
        for conversation in map(chosen.get, stored)
        if conversation
    ]
    if subjects := [subject for subject in subjects if subject.tape.conversations]:
        return subjects
    raise TurntapeError(
        "There is no conversation with a reply to rerun. Loosen the filters, or see what there "
        "is with `turntape list`."
    )


def _checked(subject: Subject) -> Subject:
    """Refuse a tape that could pass only because something in it is never checked."""
    name, tape = subject.name, subject.tape
    if not any(map(_has_chat, tape.conversations)):
        raise TurntapeError(
            f"{name} holds no chat with a reply, so there is nothing to compare. Record it again."
        )
    last_turn = max(trip.turn or 1 for trip in tape.round_trips)
    if (named := max(tape.expect.turns, default=0)) > last_turn:
        raise TurntapeError(
            f"{name}: `expect` has rules for turn {named}, but the last is {last_turn}. "
            "Correct the number."
        )
    return subject


def _has_chat(conversation: Conversation) -> bool:
    return any(map(is_rerunnable, turn_paths(conversation)))


def _is_tape(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(_TAPE_SUFFIXES) or not path.is_file():
        return name.endswith(_TAPE_SUFFIXES) and path.exists()
    with path.open("rb") as file:
        text = file.read(bounds.MAX_YAML_BYTES if name.endswith(_YAML_SUFFIXES) else _START_BYTES)
    return _VERSION_LINE.search(text) is not None


def _stored_ids(store: Store, filters: Filters, prefix: str | None) -> list[str]:
    if prefix:
        return [store.conversation(prefix, filters).id]
    return [each.id for each in store.conversations(filters)]


def _taped_ids(subject: Subject, filters: Filters, prefix: str | None) -> list[str]:
    """A store applies the filters, and knows the ids that `list` shows for a tape."""
    conversations = list(filter(_has_chat, subject.tape.conversations))
    if filters or prefix:
        if subject.path is None:
            raise TurntapeError("A piped tape cannot be filtered. Give its file instead.")
        with Store.temporary() as store:
            import_sources([str(subject.path)], store)
            passing = _places(store.summaries(filters))
            named = _places(trip for trip in store.summaries() if trip.id.startswith(prefix or ""))
        conversations = [
            each
            for each in conversations
            if passing & (places := _places(each.round_trips))
            and (named & places or each.id == prefix)
        ]
    return [each.id for each in conversations]


def _places(trips: Iterable[TripSummary]) -> set[int]:
    return {trip.origin.index for trip in trips if trip.origin}


def _shuffled(keys: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The same way every time, so that a dry run and the real one take the same sample."""
    return sorted(keys, key=lambda key: hashlib.sha256(repr(key).encode()).digest())


def _narrowed(subject: Subject, chosen: Container[tuple[str, str]]) -> Subject:
    kept = tuple(each for each in subject.tape.conversations if (subject.name, each.id) in chosen)
    return replace(subject, tape=replace(subject.tape, conversations=kept))
