"""The user's settings, from `turntape.toml` or `[tool.turntape]` in `pyproject.toml`."""

import tomllib
from pathlib import Path

import msgspec

from turntape.errors import TurntapeError
from turntape.jsonvalue import JsonObject, as_object


def section[T](name: str, shape: type[T], folder: Path | None = None) -> T:
    """One table of the nearest config file at or above `folder`; its defaults if there is none."""
    path, tables = _nearest((folder or Path.cwd()).resolve())
    try:
        return msgspec.convert(tables.get(name, {}), shape)
    except msgspec.ValidationError as error:
        raise TurntapeError(f"{path}, [{name}]: {error}. Correct that setting.") from None


def _nearest(start: Path) -> tuple[Path | None, JsonObject]:
    for folder in (start, *start.parents):
        if (path := folder / "turntape.toml").is_file():
            return path, _read(path)
        if (path := folder / "pyproject.toml").is_file():
            tools = as_object(_read(path).get("tool"))
            if "turntape" in tools:
                return path, as_object(tools["turntape"])
    return None, {}


def _read(path: Path) -> JsonObject:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise TurntapeError(f"{path} is not valid TOML: {error}. Correct the file.") from None
