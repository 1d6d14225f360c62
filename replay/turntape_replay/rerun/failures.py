"""What to do about a live call that failed: wait and try again, or tell the user the fix."""

import re

from turntape.analysis.limits.classify import classify, is_refusal
from turntape.analysis.limits.hints import stated_wait_s
from turntape.analysis.limits.rules import provider_of
from turntape.display import one_line
from turntape.model import Failure, RoundTrip
from turntape.parsing.exchange import BROKEN_CONNECTION
from turntape_replay.rerun.endpoint import Endpoint

_TRIES_WHEN_THROTTLED = 7  # The waits add up to more than a quota's minute.
_TRIES_IN_AN_OUTAGE = 3
_NO_MODEL_REPLY = Failure(code="no model's reply")
_UNKNOWN_MODEL = re.compile(
    r"model.{0,200}(not.?found|not exist|is invalid|isn.t supported|not supported|end of its life)"
    r"|(invalid|unknown|no such) model|not_found_error: model|inference profile",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"api.key|security token", re.IGNORECASE)


def failure_of(trip: RoundTrip) -> Failure | None:
    """Also for a 200 that holds something else, such as a web page."""
    reply = trip.reply
    is_reply = (
        reply and not reply.incomplete and (reply.stop_reason or reply.text or reply.tool_calls)
    )
    return trip.error or (None if is_reply else _NO_MODEL_REPLY)


def wait_before_retry_s(trip: RoundTrip, failure: Failure, tries: int) -> float | None:
    """None: another try will not help."""
    status, headers = trip.status or 0, trip.response_headers
    stated_s = stated_wait_s("", headers)
    most_tries = _TRIES_IN_AN_OUTAGE
    if is_refusal(status, failure):
        stated = classify(provider_of(trip.api, trip.host), status, failure, headers, "")
        if stated.waiting_helps is False:
            return None
        stated_s = stated.retry_after_s
        most_tries = most_tries if stated.cause == "overloaded" else _TRIES_WHEN_THROTTLED
    elif status < 500 and status != 408 and failure.code != BROKEN_CONNECTION:
        return None
    if tries >= most_tries:
        return None
    return 2.0 ** (tries - 1) if stated_s is None else min(stated_s, 300)


def explain(trip: RoundTrip, failure: Failure, endpoint: Endpoint) -> str:
    return f"{answer_of(trip, failure, endpoint)}. {_advice(trip, failure, endpoint)}"


def answer_of(trip: RoundTrip, failure: Failure, endpoint: Endpoint) -> str:
    said = f"{failure.code}: {failure.message}" if failure.message else failure.code
    said = said.removeprefix(f"{trip.status}: ")
    if secret := endpoint.access.secret:
        said = said.replace(secret, "***") if len(secret) > 7 else said
    said = one_line(said, 400).rstrip(".")
    answer = f"answered {trip.status} ({said})" if trip.status else f"gave no answer ({said})"
    return f"{endpoint} {answer}"


def _advice(trip: RoundTrip, failure: Failure, endpoint: Endpoint) -> str:
    status = trip.status or 500
    said = one_line(f"{failure.code}: {failure.message}", 400)
    model = one_line(trip.model or "without a name")
    if 300 <= status < 400:
        return "Redirects are not followed. If you trust its target, give that as --base-url."
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(said)):
        return f"Check {endpoint.access.credentials}."
    if status < 500 and _UNKNOWN_MODEL.search(said):
        return (
            f"It does not serve the model {model}. Name one that it does with --model, or "
            "another server with --base-url."
        )
    if status in (404, 405) or failure is _NO_MODEL_REPLY:
        return (
            f"It does not speak {trip.api} there, or lacks the model {model}. Check --base-url "
            "and --model; a local server usually needs --api openai-chat."
        )
    if status == 429:
        return "Check the account's quota, or slow down with --rpm, --tpm or --jobs."
    if status >= 500 or status in (200, 408):
        return "This is the provider's failure and no regression. Run it again later."
    return "Change what it objects to with --model, --set or --tool-definitions."
