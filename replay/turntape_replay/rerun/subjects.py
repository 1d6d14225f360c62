"""Choose what to rerun."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from turntape import bounds
from turntape.analysis.turn_paths import turn_paths
from turntape.display import decoded
from turntape.errors import TurntapeError
from turntape.filters import Filters
from turntape.jsonvalue import dump
from turntape.model import Conversation, RoundTrip
from turntape.store import Store
from turntape.tape import Tape, read_tape
from turntape_replay.rerun.preparing import is_rerunnable
from turntape_replay.rerun.results import Subject

TAPE_SUFFIXES = (".tape.yaml", ".tape.yml")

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
    """Refuses a tape that could only pass because nothing in it can be checked."""
    tape = read_tape(path)
    if not any(map(_has_chat, tape.conversations)):
        raise TurntapeError(
            f"{path} holds no chat with a reply, so there is nothing to compare. Record it again."
        )
    last_turn = max(trip.turn or 1 for trip in tape.round_trips)
    if (named := max(tape.expect.turns, default=0)) > last_turn:
        raise TurntapeError(
            f"{path}: `expect` has rules for turn {named}, but the last is {last_turn}. "
            "Correct the number."
        )
    return Subject(str(path), tape, path)


def choose(
    tapes: Iterable[Path],
    store: Store | None,
    filters: Filters,
    prefix: str | None,
    sample: int | None,
) -> list[Subject]:
    """The conversations that pass, from tapes and from a store."""
    subjects = [tape_subject(path) for path in dict.fromkeys(tapes)]
    taped = [
        (subject.name, conversation.id)
        for subject in subjects
        for conversation in subject.tape.conversations
        if _passes(conversation, filters, prefix) and _has_chat(conversation)
    ]
    stored = [("", each) for each in _stored_ids(store, filters, prefix)] if store else []
    stored_subjects = {}
    chosen: set[tuple[str, str]] = set()
    for key in _shuffled(taped + stored):
        if len(chosen) == sample:
            break
        if store and not key[0]:
            if not _has_chat(conversation := store.conversation(key[1])):
                continue
            stored_subjects[key] = Subject(conversation.id, Tape(conversations=(conversation,)))
        chosen.add(key)
    subjects = [_narrowed(subject, chosen) for subject in subjects]
    subjects += [stored_subjects[key] for key in stored if key in chosen]
    if subjects := [subject for subject in subjects if subject.tape.conversations]:
        return subjects
    raise TurntapeError(
        "There is no conversation with a reply to rerun. Loosen the filters, or see what there "
        "is with `turntape list`."
    )


def _has_chat(conversation: Conversation) -> bool:
    return any(map(is_rerunnable, turn_paths(conversation)))


def _is_tape(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(TAPE_SUFFIXES) or not path.is_file():
        return name.endswith(TAPE_SUFFIXES) and path.exists()
    with path.open("rb") as file:
        text = file.read(bounds.MAX_YAML_BYTES if name.endswith(_YAML_SUFFIXES) else _START_BYTES)
    return _VERSION_LINE.search(text) is not None


def _stored_ids(store: Store, filters: Filters, prefix: str | None) -> list[str]:
    if prefix:
        return [store.conversation(prefix, filters).id]
    return [each.id for each in store.conversations(filters)]


def _passes(conversation: Conversation, filters: Filters, prefix: str | None) -> bool:
    trips = conversation.round_trips
    return any(trip.id.startswith(prefix or "") for trip in trips) and any(
        filters.admits(trip) and _holds(trip, filters.grep) for trip in trips
    )


def _holds(trip: RoundTrip, phrase: str | None) -> bool:
    if not phrase or not trip.request:
        return not phrase
    request = trip.request
    messages = request.new_messages if trip.parent else request.messages
    results = [decoded(result.text) for message in messages for result in message.tool_results]
    said = dump([request.system, request.tools, messages, results, trip.reply])
    return dump(phrase)[1:-1].casefold() in said.casefold()


def _shuffled(keys: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The same way every time, so that a dry run and the real one take the same sample."""
    return sorted(keys, key=lambda key: hashlib.sha256(repr(key).encode()).digest())


def _narrowed(subject: Subject, chosen: set[tuple[str, str]]) -> Subject:
    kept = tuple(each for each in subject.tape.conversations if (subject.name, each.id) in chosen)
    return replace(subject, tape=replace(subject.tape, conversations=kept))
