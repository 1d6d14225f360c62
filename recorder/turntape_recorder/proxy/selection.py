"""Which requests are recorded. Any host can be a model's, so the path decides."""

import re
from collections.abc import Iterable
from typing import Literal

from mitmproxy.http import Request

from turntape import dialects
from turntape_recorder.proxy.hosts import Hosts

type Kind = Literal["model", "tool", "maybe mcp"]

# What a model's server answers beside model calls.
_MODEL_HOUSEKEEPING = re.compile(
    r"(/(v1\w*|openai)/(models|embeddings|files|completions|responses|messages|batches"
    r"|moderations|audio|images)|^/(models|health|api/(tags|version|show)))([/?]|$)"
)


class Selection:
    """With `fronts_one_server`, that server counts as a tool until it proves to be a model's."""

    def __init__(self, tool_hosts: Iterable[str], *, fronts_one_server: bool = False) -> None:
        self._tool_hosts = Hosts(tool_hosts)
        self._fronts_a_tool = fronts_one_server

    def kind_of(self, request: Request) -> Kind | None:
        """Decided from the head alone, so that other requests need not be held."""
        if dialects.for_url(request.method, request.url):
            self._fronts_a_tool = False
            return "model"
        if self._tool_hosts.has(request.host, request.port):
            return "tool"
        if self._fronts_a_tool and not _MODEL_HOUSEKEEPING.search(request.path):
            return "tool"
        return "maybe mcp" if request.method == "POST" and _looks_like_mcp(request) else None


def _looks_like_mcp(request: Request) -> bool:
    headers = request.headers
    return (
        "text/event-stream" in headers.get("accept", "")
        or "mcp-protocol-version" in headers
        or "mcp-session-id" in headers
        or request.path.partition("?")[0].rstrip("/").endswith("/mcp")
    )
