"""Sentences under a label, wrapped to a width."""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntape.display import visible

_LABEL_WIDTH = 11
_NARROWEST = 20

_console = Console(file=io.StringIO())


class Line(NamedTuple):
    text: Text
    target: str | None = None  # the conversation or round trip that it names


BLANK = Line(Text())


def line(words: str, style: str = "", target: str | None = None) -> Line:
    return Line(Text(visible(words).replace("\n", " "), style), target)


def wrapped(lines: Iterable[Line], width: int) -> Iterator[Line]:
    for text, target in lines:
        for piece in text.wrap(_console, max(width, _NARROWEST), overflow="fold"):
            piece.rstrip()
            yield Line(piece, target)


def labelled(label: str, lines: Iterable[Line], width: int) -> Iterator[Line]:
    for text, target in wrapped(lines, width - _LABEL_WIDTH):
        yield Line(Text.assemble((label.ljust(_LABEL_WIDTH), "bold"), text), target)
        label = ""
