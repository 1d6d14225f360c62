"""The chat action of OCI Generative AI Agents, whose server keeps the history.

Objects as the oci SDK prints them, in snake_case, are read too.
"""

import re
from urllib.parse import unquote

from turntape.dialects.base import Route, Side
from turntape.dialects.oci_agent.replies import read_reply as read_reply
from turntape.dialects.oci_agent.replies import read_stream as read_stream
from turntape.dialects.oci_agent.replies import write_error as write_error
from turntape.dialects.oci_agent.replies import write_reply as write_reply
from turntape.dialects.oci_agent.requests import read_request as read_request
from turntape.dialects.oci_agent.requests import write_request as write_request
from turntape.dialects.shared.failures import read_error as read_error
from turntape.dialects.shared.reading import camel, path_of, unknown_message
from turntape.jsonvalue import Json, dig

NAME = "oci-agent"
HISTORY_FIELD = ""  # a request has none
DEFAULT_BASE_URL = "https://agent-runtime.generativeai.{region}.oci.oraclecloud.com"
BARE_URL = "/20240531/agentEndpoints//actions/chat"

_PATH = re.compile(r"/agentEndpoints/([^/]*)/actions/chat$")

read_message = unknown_message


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
