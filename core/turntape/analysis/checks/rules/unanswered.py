"""Calls whose result never reached the model."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from turntape.analysis.checks.findings import Fault, excerpt, rule
from turntape.analysis.checks.subject import Subject
from turntape.analysis.growth.prompts import Prompt
from turntape.analysis.tool_results import pair_results
from turntape.jsonvalue import canonical, dump
from turntape.model import Message, ToolCall, ToolResult, Unknown


@rule(
    "error",
    why="Most providers refuse such a request, and the others let the model guess the result.",
    fix="Send a result for every call, under the call's id, even if it only says that it failed.",
)
def unanswered_call(subject: Subject) -> Iterator[Fault]:
    seen = set()
    for prompt in subject.prompts.by_trip.values():
        for call in (*_without_result(prompt), *_left_out(prompt)):
            if (identity := (call.call_id, call.name, canonical(call.arguments))) not in seen:
                seen.add(identity)
                message = f"The request has no result for the call of {excerpt(call.name)}."
                yield Fault(message, prompt.trip, call.name)


def _without_result(prompt: Prompt) -> Iterator[ToolCall]:
    messages = prompt.messages
    for index in range(prompt.kept, len(messages)):
        if calls := messages[index].tool_calls:
            later = messages[index + 1 :]
            answer = takewhile(lambda each: each.role != "assistant", later)
            results = pair_results(calls, [it for each in answer for it in each.tool_results])
            for call, result in zip(calls, results, strict=True):
                if not _answers(result, call) and not _is_answered_in(later, call):
                    yield call


def _left_out(prompt: Prompt) -> Iterator[ToolCall]:
    """Some clients run only the first of parallel calls, and take the others out of the history."""
    reply = prompt.parent.trip.reply if prompt.parent else None
    made = reply.tool_calls if reply else ()
    if len(made) > 1:
        new = islice(prompt.messages, min(prompt.kept, prompt.first_new), None)
        echoed = {call.call_id for message in new for call in message.tool_calls}
        if any(call.call_id and call.call_id in echoed for call in made):
            yield from (call for call in made if call.call_id and call.call_id not in echoed)


def _answers(result: ToolResult | None, call: ToolCall) -> bool:
    """A result that has only an id to go by must have the right one."""
    if result is None:
        return False
    return bool(result.name) or not call.call_id or result.call_id in (None, call.call_id)


def _is_answered_in(messages: Sequence[Message], call: ToolCall) -> bool:
    """Late, or in a block that has no neutral form."""
    return bool(call.call_id) and any(
        (isinstance(part, ToolResult) and part.call_id == call.call_id)
        or (isinstance(part, Unknown) and dump(call.call_id) in dump(part.raw))
        for message in messages
        for part in message.parts
    )
