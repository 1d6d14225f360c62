"""Credentials that are told by their name: URL parameters, form fields and JSON fields.

Each function gives its input back without them, and adds what it removed to `found`.
"""

import re
from codecs import BOM_UTF8
from urllib.parse import unquote, unquote_plus

import msgspec

from turntape.jsonvalue import Json
from turntape.redaction.keys import find_keys

REMOVED = "[removed]"

_ENDINGS = (
    "(?:api|access|account|app|auth|embedding|private|secret|subscription)[_-]?key(?:[_-]?string)?"
    "|(?:access|api|auth|authorization|bearer|id|oauth|refresh|security|session)[_-]?token"
    "|authorization|assertion|connection[_-]?string|cookie|credentials?|password|passwd|secret"
)
_NAMES = rf"[\w-]{{0,40}}(?:{_ENDINGS})|token|jwt"
_FIELD = re.compile(_NAMES, re.IGNORECASE)
_PARAMETER = re.compile(rf"{_NAMES}|key|appid|auth|pwd|sig|(?:x-\w+-)?signature", re.IGNORECASE)
# Fields in which every value is a credential, whatever its name.
_CONTAINER = re.compile(r"(?:\w*_)?headers|auth(?:entication|_?config)?", re.IGNORECASE)
_PAIR = re.compile(rf'("(?:{_NAMES})"\s*:\s*")((?:[^"\\]++|\\.)++)', re.IGNORECASE)
_HINTS = (
    b"key token auth secret passw header :// jwt assertion connection cookie credential".split()
)

# What was said stays as it was said: only `--redact` changes it. A schema only describes fields.
_CONTENT = frozenset(
    """
    messages input contents system systemInstruction system_instruction instructions prompt
    choices output content candidates traces performedActions requiredActions error
    arguments structuredContent properties $defs input_examples
    """.split()  # noqa: SIM905
)
_BESIDE_A_MODELS_TOKEN = ("logprob", "likelihood")  # Such a `token` is a piece of a word.
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
_FORM = re.compile(rb"[\w.%\[\]-]+=[!-~]*\s*")
_SHORTEST_CODE = 20  # Azure Functions and OAuth put a secret in `code`; a tool puts "JP" there.

_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])


def clean_url(url: str, found: set[str]) -> str:
    address, _, query = url.partition("#")[0].partition("?")
    if userinfo := _USERINFO.search(address):
        found.add(unquote(userinfo[0][:-1].rpartition(":")[2]))
        address = address.replace(userinfo[0], "", 1)
    query = _clean_query(query, found)
    return f"{address}?{query}" if query else address


def clean_body(body: bytes, found: set[str]) -> bytes:
    """A body with nothing to remove comes back as it is."""
    try:
        return _clean_json(body, found)
    except (ValueError, RecursionError):
        return _clean_unparsed(body, found)


def _clean_json(body: bytes, found: set[str]) -> bytes:
    top = _top_level.decode(body)
    if isinstance(top, list):
        items = [clean_body(bytes(item), found) if _is_object(item) else item for item in top]
        is_same = all(bytes(old) == bytes(new) for old, new in zip(top, items, strict=True))
        return body if is_same else b"[%b]" % b",".join(items)
    changed = {}
    for name, raw in top.items():  # The history, which is most of a request, is never parsed.
        if name not in _CONTENT and _may_hold_credential(name.encode() + bytes(raw)):
            value = msgspec.json.decode(raw)
            if (cleaned := _clean_value(name, value, found)) != value:
                changed[name] = cleaned
    return msgspec.json.encode(top | changed) if changed else body


def _is_object(raw: msgspec.Raw) -> bool:
    return memoryview(raw)[0] == ord("{")


def _may_hold_credential(field: bytes) -> bool:
    lowered = field.lower()
    return any(hint in lowered for hint in _HINTS)


def _clean_query(query: str, found: set[str]) -> str:
    kept = []
    for pair in query.split("&"):
        name, _, value = map(unquote_plus, pair.partition("="))
        is_code = name == "code" and len(value) >= _SHORTEST_CODE and " " not in value
        if is_code or _PARAMETER.fullmatch(name) or any(find_keys(value)):
            found.update((value, pair.partition("=")[2]))
        else:
            kept.append(pair)
    return "&".join(kept)


def _clean_unparsed(body: bytes, found: set[str]) -> bytes:
    """A form, or JSON that is damaged. Streams and other bodies have no such fields."""
    if _FORM.fullmatch(body):
        return _clean_query(body.decode(), found).encode()
    if body.removeprefix(BOM_UTF8).lstrip()[:1] != b"{":
        return body
    text = body.decode(errors="surrogateescape")
    found.update(value for _, value in _PAIR.findall(text))
    return _PAIR.sub(rf"\1{REMOVED}", text).encode(errors="surrogateescape")


def _clean_value(name: str, value: Json, found: set[str], *, is_secret: bool = False) -> Json:
    if name in _CONTENT or name == "type":
        return value
    if isinstance(value, str):
        return _clean_text(name, value, found, is_secret=is_secret)
    is_secret = is_secret or bool(_CONTAINER.fullmatch(name))
    if isinstance(value, list):
        return [_clean_value(name, item, found, is_secret=is_secret) for item in value]
    if isinstance(value, dict) and value.keys().isdisjoint(_BESIDE_A_MODELS_TOKEN):
        # A bare `key` is too common a name to remove, except beside the endpoint that it opens.
        return {
            key: _clean_value(
                key, item, found, is_secret=is_secret or (key == "key" and "endpoint" in value)
            )
            for key, item in value.items()
        }
    return value


def _clean_text(name: str, text: str, found: set[str], *, is_secret: bool) -> str:
    if text and (is_secret or _FIELD.fullmatch(name)):
        found.add(text.removeprefix("Bearer "))
        return REMOVED
    if name.lower().endswith(("url", "endpoint", "api_base")) and text.startswith("http"):
        in_url: set[str] = set()
        cleaned = clean_url(text, in_url)
        found.update(in_url)
        return cleaned if in_url else text
    return text
