"""Composed traffic for the rate-limit analysis, with no store behind it."""

import itertools
from collections import Counter
from datetime import UTC, datetime, timedelta

from turntape.analysis.limits.diagnosis import diagnose
from turntape.model import Capture, Failure, Origin, RoundTrip, Usage

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
NOVA = "us.amazon.nova-pro-v1:0"
SONNET = "us.anthropic.claude-sonnet-4-20250514-v1:0"
BEDROCK = {"api": "bedrock-converse", "host": "bedrock-runtime.us-east-1.amazonaws.com"}
ANTHROPIC = {"api": "anthropic-messages", "host": "api.anthropic.com", "model": "claude-opus-4-1"}
OPENAI = {"api": "openai-chat", "host": "api.openai.com", "model": "gpt-4.1"}

_numbers = itertools.count()


def _trip(at, **fields):
    started = None if at is None else START + timedelta(seconds=at)
    defaults = {"id": f"trip{next(_numbers)}", "model": NOVA, "caller": "app", **BEDROCK}
    return RoundTrip(**defaults | {"started": started} | fields)


def passed(at, tokens_in=1000, tokens_out=100, cached=None, after=None, **fields):
    """A call that was answered. It continues the turn of `after`, or starts a conversation."""
    usage = Usage(input_tokens=tokens_in, output_tokens=tokens_out, cache_read_tokens=cached)
    conversation = after.conversation if after else f"talk{next(_numbers)}"
    defaults = {"conversation": conversation, "parent": after and after.id, "max_tokens": 200}
    return _trip(at, **defaults | {"usage": usage, "turn": 1, "status": 200} | fields)


def throttled(at, **fields):
    """As Bedrock logs it: no body and no reason."""
    return _trip(at, **{"status": 429, "error": Failure(code="ThrottlingException")} | fields)


def refused(at, message, code="rate_limit_exceeded", **fields):
    defaults = {"status": 429, "conversation": f"talk{next(_numbers)}", "turn": 1}
    return _trip(at, **defaults | {"error": Failure(code=code, message=message)} | fields)


def report_on(trips, **options):
    by_id = {trip.id: trip for trip in trips}

    def captures(trip_id):
        headers = by_id[trip_id].response_headers
        return [Capture(kind="proxy", origin=Origin("", 0), url="", response_headers=headers)]

    return diagnose(trips, by_id.__getitem__, captures, **options)


def quota_of(trips, **options):
    (quota,) = report_on(trips, **options).quotas
    return quota


def causes(quota):
    return dict(Counter(refusal.cause for refusal in quota.refusals))


def behind_a_quota(arrivals, rpm=10**9, tpm=10**9):
    """Log (time, input tokens) arrivals as a sliding quota would: in whole seconds."""
    window, trips = [], []
    for at, size in arrivals:
        window = [(then, used) for then, used in window if then > at - 60]
        if len(window) >= rpm or sum(used for _, used in window) + size + 200 > tpm:
            trips.append(throttled(int(at)))
        else:
            window.append((at, size + 100))
            trips.append(passed(int(at), size))
    return trips


def random_arrivals(rng, per_minute, minutes):
    times = sorted(rng.uniform(0, minutes * 60) for _ in range(per_minute * minutes))
    return [(at, int(rng.lognormvariate(7.5, 0.7))) for at in times]
