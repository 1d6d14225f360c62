"""Two themes. Renderings name the 16 terminal colours, and each theme says what those are."""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

DARK = Theme(
    name="dark",
    dark=True,
    primary="#6cb2ff",
    accent="#f2b857",
    error="#ff7f7a",
    warning="#f2b857",
    success="#7fd18a",
    foreground="#dde2ea",
    background="#14171d",
    surface="#14171d",
    panel="#232833",
)
LIGHT = Theme(
    name="light",
    dark=False,
    primary="#1760c4",
    accent="#9a5b00",
    error="#c22a2a",
    warning="#9a5b00",
    success="#1c7a36",
    foreground="#1c2128",
    background="#fcfcfa",
    surface="#fcfcfa",
    panel="#e6e8ec",
)


def _terminal_colours(theme: Theme, *, grey: str, magenta: str, cyan: str) -> TerminalTheme:
    hues = (grey, theme.error, theme.success, theme.warning, theme.primary, magenta, cyan)
    background, *colours = (
        Color.parse(str(each)).rgb for each in (theme.background, *hues, theme.foreground)
    )
    return TerminalTheme(background, colours[-1], colours)


DARK_COLOURS = _terminal_colours(DARK, grey="#6b7484", magenta="#c99bf5", cyan="#62cfd1")
LIGHT_COLOURS = _terminal_colours(LIGHT, grey="#868d99", magenta="#8839c4", cyan="#0b7682")
