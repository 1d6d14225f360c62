"""Run a stranger's regular expression in bounded time and memory."""

import math
import re

import regex

_SECONDS = 0.25
_LONGEST = 4_000
_MOST_UNROLLED = 100_000
_COUNT = re.compile(r"([)}]?)\{(\d+)")
_VERBOSE = re.compile(r"\(\?[\w-]*x[\w-]*[:)]")  # would let spaces hide a count


class UnusablePatternError(Exception):
    pass


class Patterns:
    """A pattern that ran out of time once is not tried again."""

    def __init__(self) -> None:
        self._slow: set[str] = set()

    def search(self, pattern: str, text: str) -> bool:
        if pattern in self._slow or _is_too_large(pattern):
            raise UnusablePatternError
        try:
            return regex.search(pattern, text, timeout=_SECONDS) is not None
        except (TimeoutError, MemoryError, regex.error):
            self._slow.add(pattern)
            raise UnusablePatternError from None


def _is_too_large(pattern: str) -> bool:
    """Compiling unrolls counted repeats, and has no time limit."""
    if len(pattern) > _LONGEST or _VERBOSE.search(pattern) or "(?#" in pattern:
        return True
    counts = [(bool(group), max(int(count), 1)) for group, count in _COUNT.findall(pattern)]
    nested = math.prod(count for of_group, count in counts if of_group)
    plain = sum(count for of_group, count in counts if not of_group)
    return nested * (plain + len(pattern)) > _MOST_UNROLLED
