"""Amazon Bedrock's InvokeModel, which carries each model family's own bodies.

Operations that no other dialect knows are read here too, since they also use quota.
"""

from turntape.dialects.base import Route, Side
from turntape.dialects.bedrock_invoke.families import FAMILIES
from turntape.dialects.bedrock_invoke.replies import read_reply as read_reply
from turntape.dialects.bedrock_invoke.replies import read_stream as read_stream
from turntape.dialects.bedrock_invoke.replies import write_reply as write_reply
from turntape.dialects.bedrock_invoke.requests import read_message as read_message
from turntape.dialects.bedrock_invoke.requests import read_request as read_request
from turntape.dialects.bedrock_invoke.requests import write_request as write_request
from turntape.dialects.shared import bedrock
from turntape.dialects.shared.bedrock import write_error as write_error
from turntape.dialects.shared.failures import read_error as read_error
from turntape.jsonvalue import Json, as_object, dig

NAME = "bedrock-invoke"
HISTORY_FIELD = "messages"
DEFAULT_BASE_URL = bedrock.BASE_URL
BARE_URL = "/model//invoke"


def read_route(url: str) -> Route | None:
    model, operation = bedrock.read_path(url)
    if operation in ("invoke", "invoke-with-response-stream"):
        return Route(model=model, streamed=operation != "invoke")
    if operation and "bedrock-runtime" in url.partition("/model/")[0]:
        word = operation.lower().replace("-", "")
        return None if word == "counttokens" else Route(model=model, streamed="stream" in word)
    return None


def side_of(body: Json) -> Side | None:
    """A prompt needs a setting beside it: `prompt` alone is too common a word."""
    first = dig(body, 0) if isinstance(body, list) else body
    if any(family.is_reply(first if family.prompt_field else body) for family in FAMILIES):
        return "reply"
    fields = as_object(body)
    is_request = any(family.prompt_field and family.is_request(fields) for family in FAMILIES)
    return "request" if is_request or fields.keys() >= {"prompt", "max_tokens"} else None
