"""Choose what to rerun."""

import hashlib
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from turntape.errors import TurntapeError
from turntape.filters import Filters
from turntape.model import Conversation, TripSummary
from turntape.store import Store
from turntape.tape import Tape
from turntape_recorder.importer import import_sources
from turntape_replay.rerun.preparing import has_chat
from turntape_replay.rerun.results import Subject
from turntape_replay.rerun.tape_files import STDIN


def choose(
    tapes: Sequence[Subject],
    store: Store | None,
    filters: Filters,
    prefix: str | None,
    sample: int | None,
) -> list[Subject]:
    """The conversations that pass, from tapes and from a store.

    Each is known by its tape's name, which is empty in the store, and by its id.
    """
    taped = [(each.name, id_) for each in tapes for id_ in _taped_ids(each, filters, prefix)]
    stored = [("", id_) for id_ in _stored_ids(store, filters, prefix)] if store else []
    chosen: dict[tuple[str, str], Conversation | None] = {}
    for key in _shuffled(taped + stored):
        if len(chosen) == sample:
            break
        conversation = store.conversation(key[1]) if store and not key[0] else None
        if conversation is None or has_chat(conversation):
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


def _stored_ids(store: Store, filters: Filters, prefix: str | None) -> list[str]:
    if prefix:
        return [store.conversation(prefix, filters).id]
    return [each.id for each in store.conversations(filters)]


def _taped_ids(subject: Subject, filters: Filters, prefix: str | None) -> list[str]:
    """A store applies the filters, and knows the ids that `list` shows for a tape."""
    conversations = list(filter(has_chat, subject.tape.conversations))
    if filters or prefix:
        if subject.name == STDIN:
            raise TurntapeError("A piped tape cannot be filtered. Give its file instead.")
        with Store.temporary() as store:
            import_sources([subject.name], store)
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
