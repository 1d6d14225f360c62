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
    present = [(name, size) for name, size in zip(SEGMENTS, split.sizes, strict=True) if size]
    text, reached = Text(), 0
    for index, (segment, size) in enumerate(present, 1):
        reached += size
        # However small, each segment gets a cell, and leaves one for each that follows.
        end = min(max(round(reached * width / scale), len(text) + 1), width - len(present) + index)
        text.append(GLYPHS[segment] * (end - len(text)), STYLES[segment])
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
