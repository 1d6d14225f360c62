"""Hosts as people name them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from turntape.errors import TurntapeError


class Hosts:
    """Each is `host`, `host:port`, `*.domain` or a pasted URL, in any letter case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._patterns = [_read(each) for name in names for each in name.split(",") if each.strip()]

    def has(self, host: str, port: int) -> bool:
        return any(
            wanted_port in (None, port) and fnmatchcase(_spelled(host), pattern)
            for pattern, wanted_port in self._patterns
        )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read(name: str) -> tuple[str, int | None]:
    name = name.strip()
    try:
        parts = urlsplit(name if "://" in name else f"//{name}")
        if parts.hostname:
            return _spelled(parts.hostname), parts.port
    except ValueError:
        pass
    raise TurntapeError(
        f"{name.rpartition('@')[2]} is no host. Write it as tools.example.com or localhost:8000."
    )


def _spelled(host: str) -> str:
    return "localhost" if host in ("127.0.0.1", "::1") else host.lower().rstrip(".")
