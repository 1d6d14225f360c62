"""Why a model stopped: a provider's words for it, both ways."""

from collections.abc import Mapping

import msgspec

from turntape.jsonvalue import Json, JsonObject, as_text
from turntape.model import Part, Reply, StopReason, ToolCall


class StopReasons(msgspec.Struct, frozen=True):
    field: str  # where a reply's `extra` keeps a word that is not the usual one
    words: Mapping[str, StopReason]  # the usual word for a reason comes before its synonyms

    def read(self, word: Json, parts: tuple[Part, ...]) -> tuple[StopReason | None, JsonObject]:
        """The reason, and what `extra` needs to write the same word again."""
        if not as_text(word):
            return None, {}
        reason = self.words.get(word, "other")
        if reason == "end" and any(isinstance(part, ToolCall) for part in parts):
            reason = "tool_use"
        return reason, {} if word == self._usual_word(reason) else {self.field: word}

    def write(self, reply: Reply) -> str | None:
        """None for a reply that broke off before it gave a reason."""
        if word := as_text((reply.extra or {}).get(self.field)):
            return word
        if reply.stop_reason is None and (reply.incomplete or reply.error):
            return None
        return self._usual_word(reply.stop_reason or ("tool_use" if reply.tool_calls else "end"))

    def _usual_word(self, reason: StopReason) -> str:
        for word, meaning in self.words.items():
            if meaning == reason:
                return word
        return next(iter(self.words))
