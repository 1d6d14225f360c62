"""A stream sends a text in fragments, so a value to mask can lie across several events."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from turntape.jsonvalue import Json, JsonObject
from turntape.redaction.masks import Edit

type Place = tuple[JsonObject, str]

_FRAGMENT_FIELDS = frozenset(
    """
    text content delta refusal transcript thinking reasoning reasoning_content summary
    arguments partial_json input completion generation outputText
    """.split()  # noqa: SIM905
)
# What tells two texts apart when their fragments alternate.
_INDEX_FIELDS = ("index", "output_index", "content_index", "summary_index", "type", "thought")


def fragments_by_text(events: list[Json]) -> Iterator[tuple[list[Place], bool]]:
    """For each text in the stream: its fragments' places, and whether it calls them deltas."""
    texts = defaultdict(list)
    for event in events:
        for address, place in _fragments(event, ()):
            texts[address].append(place)
    for address, places in texts.items():
        yield places, "delta" in address


def edit_fragments(fragments: list[str], edits: list[Edit]) -> list[str]:
    """Apply edits of the joined text. A replacement goes to the fragment where it starts."""
    text = "".join(fragments)
    waiting = edits[::-1]
    edited = []
    done = 0
    for end in accumulate(map(len, fragments)):
        pieces = []
        while waiting and waiting[-1].start < end:
            edit = waiting.pop()
            pieces += [text[done : edit.start], edit.replacement]
            done = edit.end
        edited.append("".join([*pieces, text[done:end]]))
        done = max(done, end)
    return edited


def _fragments(value: Json, address: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Place]]:
    if isinstance(value, list):
        for position, item in enumerate(value):
            is_numbered = isinstance(item, dict) and "index" in item
            yield from _fragments(item, address if is_numbered else (*address, str(position)))
    elif isinstance(value, dict):
        # A tool call states its `type` only in its first fragment.
        names = _INDEX_FIELDS[:1] if "function" in value else _INDEX_FIELDS
        address += tuple(f"{name}={value[name]}" for name in names if value.get(name))
        # Some models open a new block for every word, so blocks only tell tool calls apart.
        if "contentBlockIndex" in value and "toolUse" in str(value.get("delta")):
            address += (str(value["contentBlockIndex"]),)
        for name, item in value.items():
            if isinstance(item, str) and name in _FRAGMENT_FIELDS:
                yield (*address, name), (value, name)
            else:
                yield from _fragments(item, (*address, name))
