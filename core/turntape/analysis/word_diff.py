"""Which words differ between two texts, also in scripts that put no space between words."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

type Run = tuple[str, str]  # the text before and after; equal where nothing changed

# In Japanese a change of script is the best sign of a word's end that needs no dictionary.
_WORD = re.compile(r"[ぁ-ゟ]+|[ァ-ヺー-ヿ]+|[一-鿿々]{1,2}|[^\W぀-ヿ一-鿿]+|\s+|.", re.DOTALL)
_PHRASE = re.compile(r"[^\n,。]*[\n,。]|[^\n,。]+")
_MOST_ALIGNED = 1_000  # Aligning takes time that grows with the square of the length.


def diff_words(before: str, after: str) -> list[Run]:
    """Runs that join up to give each text. A change too long to align is one run."""
    runs: list[Run] = []
    for old, new in _align(_PHRASE.findall(before), _PHRASE.findall(after)):
        finer = _align(_WORD.findall(old), _WORD.findall(new)) if old != new else [(old, new)]
        for run in finer:
            _append(runs, run)
    return runs


def _append(runs: list[Run], run: Run) -> None:
    """Neighbours of one kind are joined, and so are changes with only a space between them."""
    old, new = run
    if old != new and len(runs) > 1 and runs[-1] == (" ", " "):
        runs.pop()
        old, new = f" {old}", f" {new}"
    if runs and (runs[-1][0] == runs[-1][1]) == (old == new):
        earlier = runs.pop()
        old, new = earlier[0] + old, earlier[1] + new
    if old or new:
        runs.append((old, new))


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))


def _align(before: Sequence[str], after: Sequence[str]) -> Iterator[Run]:
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    yield ("".join(before[:head]),) * 2
    if max(len(old), len(new)) > _MOST_ALIGNED:
        yield "".join(old), "".join(new)
    else:
        for _, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
            yield "".join(old[old_start:old_end]), "".join(new[start:end])
    yield ("".join(before[len(before) - tail :]),) * 2
