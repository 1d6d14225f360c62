"""Put a stream's fragments back together."""

from collections.abc import Iterable

from turntape.jsonvalue import Json, JsonObject


class Growing:
    """An object that arrives in fragments. Text is joined once, so long replies stay linear."""

    def __init__(self, start: JsonObject | None = None) -> None:
        self._fields = dict(start or {})
        self._texts: dict[str, list[str]] = {}
        self._lists: dict[str, list[Json]] = {}

    def add(self, name: str, fragment: Json) -> None:
        """Text and lists grow. Any other value replaces the one before."""
        if isinstance(fragment, str):
            if fragment:
                self._texts.setdefault(name, []).append(fragment)
        elif isinstance(fragment, list):
            self._lists.setdefault(name, []).extend(fragment)
        elif fragment is not None:
            self._fields[name] = fragment

    def add_all(self, fragments: JsonObject, growing: Iterable[str]) -> None:
        """The fields named in `growing` grow, and the others keep their latest value."""
        for name, fragment in fragments.items():
            if name in growing:
                self.add(name, fragment)
            elif fragment not in (None, ""):
                self._fields[name] = fragment

    def whole(self) -> JsonObject:
        whole = self._fields | self._lists
        for name, fragments in self._texts.items():
            start = whole.get(name)
            whole[name] = (start if isinstance(start, str) else "") + "".join(fragments)
        return whole
