"""`--upstream`: the proxy stands in for one server, for clients that take only a base URL."""

import os
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from mitmproxy.http import HTTPFlow
from mitmproxy.net import server_spec

from turntape.errors import TurntapeError
from turntape_recorder.proxy.notices import Tell

BASE_URL_VARIABLE = "TURNTAPE_BASE_URL"

# Set only for the provider's own host, so that no key is led to another's.
_SDK_VARIABLES = {
    "api.openai.com": ("OPENAI_BASE_URL", "/v1"),
    "api.anthropic.com": ("ANTHROPIC_BASE_URL", ""),
    "generativelanguage.googleapis.com": ("GOOGLE_GEMINI_BASE_URL", ""),
}
_SIGNATURES = ("AWS4-", "Signature ")


class Upstream:
    def __init__(self, url: str, tell: Tell) -> None:
        try:
            parts = urlsplit(url.strip())
            self.origin = f"{parts.scheme}://{parts.netloc}"
            scheme, (self._host, _) = server_spec.parse(self.origin, "https")
            is_valid = scheme in ("http", "https") and not (parts.query or "@" in parts.netloc)
        except ValueError:
            is_valid = False
        if not is_valid:
            raise TurntapeError(
                "--upstream takes a base URL with no password or query, such as "
                "https://api.openai.com/v1 or http://localhost:11434."
            )
        self._path = parts.path.rstrip("/")
        self._tell = tell

    def variables(self, proxy_url: str) -> dict[str, str]:
        """The base URL, and each variable that would lead a client to the server itself."""
        variables = {BASE_URL_VARIABLE: proxy_url + self._path}
        if self._host in _SDK_VARIABLES:
            name, path = _SDK_VARIABLES[self._host]
            variables[name] = proxy_url + path
        for name, value in os.environ.items():
            if f"{value}/".startswith(f"{self.origin}{self._path}/") and "?" not in value:
                variables[name] = proxy_url + value.removeprefix(self.origin)
        known = getproxies_environment()
        if known.keys() & {"http", "all"}:  # A company's proxy cannot reach this one.
            direct = ",".join(filter(None, [known.get("no"), urlsplit(proxy_url).hostname]))
            variables |= {"NO_PROXY": direct, "no_proxy": direct}
        return variables

    def requestheaders(self, flow: HTTPFlow) -> None:
        request = flow.request
        # A client may be given the proxy's address with the base URL's path, or without it.
        if not f"{request.path.partition('?')[0]}/".startswith(f"{self._path}/"):
            request.path = self._path + request.path
        if request.headers.get("authorization", "").startswith(_SIGNATURES):
            self._tell(
                "A request was signed for the proxy's address, so its server will refuse it. "
                "Signed requests (AWS, OCI) cannot go through --upstream. Leave that out, and "
                "leave the client's endpoint as it was."
            )
