"""Turn away clients that lack the password."""

import base64
import hmac
from contextlib import suppress
from urllib.parse import quote

from mitmproxy.connection import Client
from mitmproxy.http import HTTPFlow, Response
from mitmproxy.proxy.mode_specs import ReverseMode

from turntape.errors import TurntapeError
from turntape_recorder.proxy.notices import Tell

# For a client that takes only a base URL, and needs `Authorization` for the server behind.
PASSWORD_HEADER = "X-Turntape-Password"
_HOW_TO_ENTER = f"turntape needs its password: in its URL, or in the header {PASSWORD_HEADER}."


class Gate:
    def __init__(self, password: str, tell: Tell) -> None:
        if quote(password, safe="") != password:
            raise TurntapeError(
                "The proxy's password goes into a URL. Use only letters, digits and - . _ ~ in it."
            )
        self._password = password.encode()
        self._tell = tell
        self._tunnels: set[str] = set()

    def http_connect(self, flow: HTTPFlow) -> None:
        if self._admit(flow):
            self._tunnels.add(flow.client_conn.id)

    def requestheaders(self, flow: HTTPFlow) -> None:
        if flow.client_conn.id not in self._tunnels:
            self._admit(flow)

    def client_disconnected(self, client: Client) -> None:
        self._tunnels.discard(client.id)

    def _admit(self, flow: HTTPFlow) -> bool:
        is_base_url = isinstance(flow.client_conn.proxy_mode, ReverseMode)
        for name in (PASSWORD_HEADER, "Authorization" if is_base_url else "Proxy-Authorization"):
            if hmac.compare_digest(
                _password_in(flow.request.headers.get(name, "")), self._password
            ):
                del flow.request.headers[name]
                return True
        self._tell(f"A client was turned away. {_HOW_TO_ENTER}")
        flow.response = Response.make(
            401 if is_base_url else 407,
            f"{_HOW_TO_ENTER}\n",
            {"WWW-Authenticate" if is_base_url else "Proxy-Authenticate": 'Basic realm="turntape"'},
        )
        return False


def _password_in(header: str) -> bytes:
    if header.lower().startswith("basic "):
        with suppress(ValueError):
            return base64.b64decode(header[6:]).partition(b":")[2]
    return header.encode(errors="surrogateescape")
