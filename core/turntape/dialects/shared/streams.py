"""Put a stream's fragments back together."""

from collections.abc import Callable, Iterable

from turntape.jsonvalue import Json, JsonObject, as_count


class Growing:
    """An object that arrives in fragments. Text is joined once, so long replies stay linear."""

    def __init__(self) -> None:
        self._fields: JsonObject = {}
        self._texts: dict[str, list[str]] = {}
        self._lists: dict[str, list[Json]] = {}

    def begin(self, start: JsonObject) -> None:
        """Take `start` for all that has come so far."""
        self._fields, self._texts, self._lists = dict(start), {}, {}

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


class Blocks[T]:
    """A stream's blocks, in order. Some never start, and some servers use an index again."""

    def __init__(self, empty: Callable[[], T]) -> None:
        self.all: list[T] = []
        self._empty = empty
        self._open: dict[int | None, T] = {}

    def start(self, index: Json) -> T:
        self.all.append(self._empty())
        self._open[as_count(index)] = self.all[-1]
        return self.all[-1]

    def at(self, index: Json) -> T:
        block = self._open.get(as_count(index))
        return self.start(index) if block is None else block
