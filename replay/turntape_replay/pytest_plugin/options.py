"""What a test's markers ask for."""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

import msgspec
import pytest

from turntape.errors import TurntapeError


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tape: str
    tools: Literal["stub", "real"] = "stub"
    ignore: str | tuple[str, ...] = ()
    redact: bool | str | tuple[str, ...] = False
    allow_unused: bool = False
    allow_repeats: bool = False
    rpm: int | None = None
    tpm: int | None = None
    refuse: int | tuple[int, ...] = ()


def options_of(item: pytest.Item) -> Options:
    """A test's marker adds to those of its class and its module."""
    given: dict[str, Any] = {"tape": _default_tape(item)}
    for marker in reversed(list(item.iter_markers("turntape"))):
        if len(marker.args) > 1:
            raise TurntapeError("The turntape marker takes one tape. Name its other arguments.")
        given |= dict(zip(["tape"], marker.args, strict=False)) | dict(marker.kwargs)
    given["tape"] = str(item.path.parent / (given["tape"] or _default_tape(item)))
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        known = ", ".join(Options.__struct_fields__)
        raise TurntapeError(f"The turntape marker: {error}. It takes {known}.") from None


def several[T: (str, int)](given: T | tuple[T, ...]) -> tuple[T, ...]:
    return given if isinstance(given, tuple) else (given,)


def _default_tape(item: pytest.Item) -> Path:
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    safe = re.sub(r"[^\w.\[\]-]", "_", name)[:60]
    if safe != name:  # Two tests must not share a file.
        safe += "-" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return Path("tapes", item.path.stem, f"{safe}.tape.yaml")
