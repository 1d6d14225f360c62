"""A tape lists its redaction patterns, but one such as `Morikawa` would give away what it masks.

In its place the tape has `hidden:LENGTH:DIGEST` for each value. That is enough to know the value
again when a request brings it.
"""

import hashlib
import re
from collections.abc import Sequence

_HIDDEN = re.compile(r"hidden:([1-9][0-9]{0,5}):[0-9a-f]{16}")
_ESCAPE = re.compile(r"\\+u([0-9a-fA-F]{4})")
_SYNTAX = re.compile(r"\\[A-Za-z]|\[[^\]]*\]|\{[\d,]*\}|\\")
_NOT_A_LETTER = re.compile(r"\W")


class Rules:
    """The patterns to mask by. They grow as `look_at` meets hidden values."""

    def __init__(self, rules: Sequence[str]) -> None:
        self.patterns = tuple(rule for rule in rules if not _HIDDEN.fullmatch(rule))
        self._hidden = [rule for rule in rules if _HIDDEN.fullmatch(rule)]
        self._unmet = {rule: int(rule.split(":")[1]) for rule in self._hidden}
        self._matched: dict[str, set[str]] = {pattern: set() for pattern in self.patterns}

    def look_at(self, text: str) -> None:
        if not (self._unmet or self._matched):
            return
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
        for pattern, values in self._matched.items():
            values.update(found[0] for found in re.finditer(pattern, text))
        for length in set(self._unmet.values()):
            for start in range(len(text) - length + 1):
                if self._unmet.pop(_hide(value := text[start : start + length]), None):
                    self.patterns += (re.escape(value),)

    def for_tape(self) -> tuple[str, ...]:
        rules = list(self._hidden)
        for pattern, matched in self._matched.items():
            spelt = _SYNTAX.sub("", pattern)
            values = {found[0] for found in re.finditer(pattern, spelt)} | matched
            gives_away = any(
                len(each) > 1 and each in _letters(spelt) for each in map(_letters, values)
            )
            rules += sorted(map(_hide, filter(None, values))) if gives_away else [pattern]
        return tuple(dict.fromkeys(rules))


def _hide(value: str) -> str:
    digest = hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()
    return f"hidden:{len(value)}:{digest[:16]}"


def _letters(text: str) -> str:
    return _NOT_A_LETTER.sub("", text).casefold()
