"""What the proxy has to tell the user, who is watching their own program's output."""

from collections.abc import Callable
from contextlib import suppress

type Tell = Callable[[str], None]

_MOST_NOTICES = 50


def once_each(tell: Tell) -> Tell:
    """A fault that strikes every call is told once, and a closed terminal is no new fault."""
    told: set[str] = set()

    def tell_once(message: str) -> None:
        if message not in told and len(told) < _MOST_NOTICES:
            told.add(message)
            with suppress(OSError):
                tell(message)

    return tell_once
