"""Which headers are kept, and the credentials in those that are not."""

import base64
import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

_KEPT = re.compile(
    r"""
      accept | content-type | date | user-agent | x-turntape-conversation
    | anthropic-(beta|version) | openai-(beta|model|processing-ms|version) | x-ms-region
    # Request ids
    | (.+-)?request-?id | cf-ray
    # Limits and waits
    | (.+-)?rate-?limit(-.+)? | (.+-)?retry-after(-ms)? | x-should-retry
    | anthropic-(priority|fast)-.+-(limit|remaining|reset)
    # Retry markers
    | x-stainless-retry-count | amz-sdk-(invocation-id|request) | opc-retry-token
    # What Bedrock says outside the body
    | x-amzn-errortype
    | x-amzn-bedrock-(.+-token-count|.*latency|request-metadata|content-type|service-tier)
    # `mcp-param-*` repeats a tool's arguments.
    | mcp-(?!param-).+
    """,
    re.VERBOSE,
)
_CREDENTIAL = re.compile("auth|cookie|credential|key|passw|secret|signature|token")
_WORD = re.compile(r'[^\s,;"]+')
_ASSIGNED = re.compile(r"[\w.-]+=(?=[^=])")


def kept_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if _is_kept(name)}


def header_credentials(headers: Mapping[str, str]) -> Iterator[str]:
    """What the credential headers hold, in the pieces that a server might quote back."""
    for name, value in headers.items():
        if not _is_credential(name):
            continue
        for word in _WORD.findall(value):
            label = _ASSIGNED.match(word)
            if label is None:
                yield word
            elif label[0].lower() == "credential=":  # SigV4: the key's id, then its scope
                yield word[label.end() :].partition("/")[0]
            elif label[0].lower() not in ("domain=", "path=", "headers=", "signedheaders="):
                yield word[label.end() :]
        if value.startswith("Basic "):
            with suppress(ValueError):
                yield base64.b64decode(value[6:]).decode().partition(":")[2]


@functools.lru_cache(maxsize=1024)
def _is_kept(name: str) -> bool:
    return _KEPT.fullmatch(name.lower()) is not None


@functools.lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    name = name.lower()
    is_harmless = _is_kept(name) or "idempotency" in name or name.endswith("authenticate")
    return not is_harmless and _CREDENTIAL.search(name) is not None
