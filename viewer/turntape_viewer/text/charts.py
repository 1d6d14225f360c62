"""Stacked bars of input tokens. Each segment has a glyph of its own, so colour is optional."""

from rich.text import Text

from turntape.analysis.growth import SEGMENTS, Split

GLYPHS = dict(zip(SEGMENTS, "▓▒░█", strict=True))
STYLES = dict(zip(SEGMENTS, ("blue", "magenta", "cyan", "yellow"), strict=True))
WINDOW = "┃"


def bar(
    split: Split, scale: int, width: int, *, cached: int | None = None, window: int | None = None
) -> Text:
    """`width` cells that stand for `scale` tokens.

    The first `cached` tokens are underlined, and a context window within the scale is a line.
    """
    scale = max(scale, split.total, 1)
    cells = [max(round(size * width / scale), 1) if size else 0 for size in split.sizes]
    while sum(cells) > max(width, 0):
        cells[cells.index(max(cells))] -= 1
    text = Text()
    for segment, count in zip(SEGMENTS, cells, strict=True):
        text.append(GLYPHS[segment] * count, STYLES[segment])
    if cached:
        text.stylize("underline", 0, max(round(cached * width / scale), 1))
    text.pad_right(width - len(text))
    if window and window <= scale and width > 0:
        at = max(round(window * width / scale) - 1, 0)
        text = Text.assemble(text[:at], (WINDOW, "red"), text[at + 1 :])
    return text


def legend(*, cached: bool = False, window: int | None = None) -> Text:
    keys = [Text.assemble((GLYPHS[name], STYLES[name]), f" {name}") for name in SEGMENTS]
    if cached:
        keys.append(Text.assemble(("cached", "underline")))
    if window:
        keys.append(Text.assemble((WINDOW, "red"), f" window {window:,}"))
    return Text("  ").join(keys)
