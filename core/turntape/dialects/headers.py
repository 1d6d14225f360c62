"""What providers and their SDKs say beside the body. Header names are lower case."""

import re
from collections.abc import Mapping

_REQUEST_IDS = (
    "x-amzn-requestid",
    "request-id",
    "x-request-id",
    "opc-request-id",
    "apim-request-id",
)
_USABLE_ID = re.compile(r"(?!.*(?:redacted|filtered))[\w./:=+-]+", re.IGNORECASE)
_BOTOCORE_ATTEMPT = re.compile(r"\battempt=([1-9][0-9]{0,5})")
_COUNT = re.compile(r"[0-9]{1,12}")
_REGION = re.compile(
    r"//(?:[\w-]+\.)*?(?:"
    r"bedrock[\w-]*\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\."
    r"|generativeai\.([\w-]+)\.oci\."
    r"|([\w-]+)-aiplatform\.googleapis\."
    r")"
)


def request_id(headers: Mapping[str, str]) -> str | None:
    """The provider's id for a round trip, from the reply's headers, unless it was masked."""
    values = (headers.get(name, "") for name in _REQUEST_IDS)
    return next(filter(_USABLE_ID.fullmatch, values), None)


def retry_attempt(headers: Mapping[str, str]) -> int | None:
    """How many tries the SDK made before this request. None: it does not say."""
    if attempt := _BOTOCORE_ATTEMPT.search(headers.get("amz-sdk-request", "")):
        return int(attempt[1]) - 1
    return header_count(headers, "x-stainless-retry-count")


def header_count(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if _COUNT.fullmatch(value) else None


def region_of(url: str) -> str | None:
    """The cloud region that the host names."""
    found = _REGION.search(url)
    return next(filter(None, found.groups())) if found else None
