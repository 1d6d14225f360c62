"""OpenAI's Chat Completions, as Azure and compatible servers speak it too.

Legacy completions, embeddings and image generation use the same quotas, and are read here.
"""

import re

from turntape.dialects.base import Route, Side
from turntape.dialects.openai_chat.messages import read_message
from turntape.dialects.openai_chat.replies import read_reply
from turntape.dialects.openai_chat.requests import read_request, write_request
from turntape.dialects.openai_chat.streams import read_stream, write_reply
from turntape.dialects.shared import openai
from turntape.dialects.shared.failures import read_error
from turntape.dialects.shared.openai import write_error
from turntape.dialects.shared.reading import dig, path_of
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

NAME = "openai-chat"
HISTORY_FIELD = "messages"
DEFAULT_BASE_URL = openai.BASE_URL
BARE_URL = "/v1/chat/completions"

_OTHER_OPERATION = re.compile(
    openai.API_ROOT + r"(completions|embeddings|images/(?:generations|edits|variations))$"
)


def read_route(url: str) -> Route | None:
    path = path_of(url)
    if path.endswith("/chat/completions"):
        return Route(model=openai.deployment_in(path))
    other = _OTHER_OPERATION.search(path)
    return Route(model=openai.deployment_in(path), operation=other[1]) if other else None


def side_of(body: Json) -> Side | None:
    if isinstance(body, list):
        is_chunk = dig(body, 0, "object") != "chat.completion"
        return "reply" if is_chunk and isinstance(dig(body, 0, "choices"), list) else None
    if isinstance(dig(body, "choices"), list):
        return "reply"
    return "request" if dig(body, "messages", 0, "role") else None
