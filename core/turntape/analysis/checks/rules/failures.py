"""Tools that failed, and replies that stopped short."""

from collections.abc import Iterator

from turntape.analysis.checks.findings import Fault, excerpt, rule
from turntape.analysis.checks.outcomes import failure_of
from turntape.analysis.checks.subject import Subject

_PROBE_TOKENS = 2  # A limit this low asks for one label, or only warms a cache.
_CAUSES = {
    400: "an argument has the wrong format, or a field is missing",
    401: "the tool's API key is missing, wrong or expired",
    403: "the tool's API key lacks a permission",
    404: "an id in the call, or the tool's URL, is wrong",
    409: "it was done already, or clashes with something that exists",
    422: "an argument has the wrong format, or a field is missing",
    429: "the tool has a rate limit of its own",
    500: "the tool itself has a bug",
    502: "the tool's own upstream service failed",
    503: "the tool is down or overloaded",
    504: "the tool's own upstream service was too slow",
}


@rule(
    "warning",
    why="A failed call costs a round trip, and the model may answer as if it had worked.",
    fix="Remove the cause, and return an error that tells the model what to do next.",
)
def tool_error(subject: Subject) -> Iterator[Fault]:
    for made in subject.calls:
        if failure := failure_of(made):
            status, text = failure
            how = f" with {status}" if status else ""
            cause = f", probably because {_CAUSES[status]}" if status in _CAUSES else ""
            message = f"{excerpt(made.call.name)} failed{how}{cause}."
            yield Fault.of_call(
                made, message, str(status), text and f"Result: {excerpt(text, 120)}"
            )


@rule(
    "warning",
    why="The user gets half an answer, or the application half a call.",
    fix="Raise the output limit or ask for less. For a broken stream, look at the timeouts.",
)
def truncated_reply(subject: Subject) -> Iterator[Fault]:
    for trip in subject.conversation.round_trips:
        if trip.stop_reason == "max_tokens":
            if trip.max_tokens is None or trip.max_tokens > _PROBE_TOKENS:
                limit = f" of {trip.max_tokens:,} tokens" if trip.max_tokens else ""
                message = f"The reply stopped at the output limit{limit}."
                yield Fault(message, trip, kind=f"limit {trip.max_tokens}")
        elif trip.incomplete and not trip.stop_reason and trip.reply and trip.reply.parts:
            yield Fault("The stream broke off before the reply was whole.", trip, kind="stream")
