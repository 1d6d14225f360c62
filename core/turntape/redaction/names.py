"""Which names hold a credential."""

import re

_ENDINGS = (
    "(?:api|access|account|app|auth|embedding|private|secret|subscription)[_-]?key(?:[_-]?string)?"
    "|(?:access|api|auth|authorization|bearer|id|oauth|refresh|security|session)[_-]?token"
    "|authorization|connection[_-]?string|password|passwd|secret"
)
_CERTAIN = re.compile(rf"[\w-]{{0,40}}(?:{_ENDINGS})", re.IGNORECASE)
# A tool may well have an argument of such a name, so its value decides.
_DOUBTFUL = re.compile(
    r"[\w-]{0,40}(?:assertion|cookie|credentials?)|auth(?:entication)?|headers|jwt|token",
    re.IGNORECASE,
)
_DOUBTFUL_IN_URL = re.compile(r"appid|code|key|pwd|sig|(?:x-\w+-)?signature", re.IGNORECASE)

_SHORTEST_CREDENTIAL = 10
_SCHEME_OR_COOKIE = re.compile(r"(?:basic|bearer|token) |[\w.-]+=", re.IGNORECASE)
_PROSE = re.compile(r"[^!-~]")
_WORD = r"(?:[A-Za-z][a-z]{0,14}(?:[A-Z][a-z]{2,14}){0,3}\d?|[A-Z]{2,6}|\d{1,4})"
_NAME_OR_PATH = re.compile(rf"/?{_WORD}(?:[_.:/@]{_WORD})*")
_CALLS_ITSELF_ONE = re.compile(r"key(?![a-z])|passw|secret|token", re.IGNORECASE)


def is_credential_field(name: str, value: str) -> bool:
    if _CERTAIN.fullmatch(name):
        return bool(value)
    return bool(_DOUBTFUL.fullmatch(name)) and could_be_credential(value)


def is_credential_parameter(name: str, value: str, *, may_be_argument: bool) -> bool:
    if _DOUBTFUL.fullmatch(name) or _DOUBTFUL_IN_URL.fullmatch(name):
        return could_be_credential(value) or not may_be_argument
    return bool(_CERTAIN.fullmatch(name))


def could_be_credential(value: str) -> bool:
    """Not `USDC`, `chocolate chip` or `reports/2026/q1.pdf`, but whatever else is in doubt."""
    if len(value) < _SHORTEST_CREDENTIAL:
        return False
    if _PROSE.search(value):
        return _SCHEME_OR_COOKIE.match(value) is not None
    return bool(_CALLS_ITSELF_ONE.search(value)) or not _NAME_OR_PATH.fullmatch(value)
