"""The chat action of OCI Generative AI Agents, whose server keeps the history.

Objects as the oci SDK prints them, in snake_case, are read too.
"""

import re
from urllib.parse import unquote

from turntape.dialects.base import Route, Side
from turntape.dialects.oci_agent.replies import read_reply, read_stream, write_error, write_reply
from turntape.dialects.oci_agent.requests import read_request, write_request
from turntape.dialects.shared.failures import read_error
from turntape.dialects.shared.reading import camel, dig, path_of
from turntape.dialects.shared.reading import unknown_message as read_message
from turntape.jsonvalue import Json

__all__ = [
    "read_error",
    "read_message",
    "read_reply",
    "read_request",
    "read_stream",
    "write_error",
    "write_reply",
    "write_request",
]

NAME = "oci-agent"
HISTORY_FIELD = ""  # a request has none
DEFAULT_BASE_URL = "https://agent-runtime.generativeai.{region}.oci.oraclecloud.com"
BARE_URL = "/20240531/agentEndpoints//actions/chat"

_PATH = re.compile(r"/agentEndpoints/([^/]*)/actions/chat$")


def read_route(url: str) -> Route | None:
    found = _PATH.search(path_of(url))
    return Route(model=unquote(found[1]) or None) if found else None


def side_of(body: Json) -> Side | None:
    fields = camel(body)
    if (
        fields.keys() & {"requiredActions", "toolOutputs"}
        or dig(body, "message", "role") == "AGENT"
    ):
        return "reply"
    return "request" if fields.keys() & {"userMessage", "performedActions"} else None
