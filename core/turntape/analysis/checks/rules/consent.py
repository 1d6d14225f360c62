"""Writes that the user was not asked about."""

import re
from collections.abc import Iterator

from turntape.analysis.checks.findings import Fault, excerpt, rule
from turntape.analysis.checks.names import words
from turntape.analysis.checks.subject import Subject
from turntape.analysis.growth.prompts import Prompt
from turntape.model import Message

_ASKING_TOOLS = {"ask", "confirm", "confirmation", "approve", "approval", "human", "elicit"}
_SMALL_TALK = re.compile(
    r"(?:anything else|how (?:else )?(?:can|may) I|(?:ほか|他)に(?:何|なに|ご))"
    r"[^?？。\n]{0,80}[?？。]?",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"[?？]|please confirm|to confirm|let me know|\b(?:reply|say|type) \W{0,3}yes"
    r"|(?:ます|です|しょう)か|よろしけれ|確認(?:ください|をお願い)",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"\W*(?:(?:no|nope|stop|wait)\s*(?:[,.!]|thank|$)|don['’]t\b|do not\b|not (?:yet|now)"
    r"|いいえ|いや[、。]|やめ|だめ|ダメ|待って)",
    re.IGNORECASE,
)
_AGREEMENT = re.compile(
    r"^\W*(?:yes\b|yep\b|はい)|\bI confirm\b|\bconfirmed\b|go ahead|without asking|no need to"
    r" (?:ask|confirm)|確認(?:は不要|不要|なしで|せず)",
    re.IGNORECASE,
)


@rule(
    "warning",
    why="A write that the user never agreed to may be hard to undo.",
    fix="Have the model ask users first, and let the application hold the call until they agree.",
)
def unconfirmed_write(subject: Subject) -> Iterator[Fault]:
    writes = list(filter(subject.toolbox.writes, subject.calls))
    lacks: dict[str | None, str | None] = {}
    for trip_id, prompt in subject.prompts.by_trip.items() if writes else ():
        lacks[trip_id] = _lack_of_consent(prompt, lacks.get(prompt.trip.parent))
    for made in writes:
        if lack := lacks.get(made.trip.id):
            yield Fault.of_call(made, f"{excerpt(made.call.name)} writes, and was called {lack}.")


def _lack_of_consent(prompt: Prompt, inherited: str | None) -> str | None:
    """Goes back to the user's message, and to what the model said before it."""
    messages = prompt.messages
    for index in reversed(range(prompt.kept, len(messages))):
        message = messages[index]
        if _asks_through_a_tool(message):
            return None
        if message.role == "user" and message.text and not message.tool_results:
            before = (each for each in reversed(messages[:index]) if each.role == "assistant")
            said = next((each.text for each in before), "")
            if _QUESTION.search(_SMALL_TALK.sub("", said)):
                return "after the user said no" if _REFUSAL.match(message.text) else None
            return None if _AGREEMENT.search(message.text) else "without asking the user first"
    return inherited


def _asks_through_a_tool(message: Message) -> bool:
    return any(result.text == "APPROVE" for result in message.tool_results) or any(
        _ASKING_TOOLS.intersection(words(call.name)) for call in message.tool_calls
    )
