"""Give each piece a size, so that every prompt adds up to its reported count.

A piece is sized once, in the first prompt that holds it. What a prompt's count grew by is shared
among the pieces that it added, so an estimate only decides among those few.
"""

from collections.abc import Iterable
from itertools import takewhile

from turntape.analysis.growth.prompts import Link, Piece, Prompt, server_keeps_history, walk
from turntape.analysis.growth.results import Split, apportion
from turntape.model import Media, ToolDefinition, ToolResult
from turntape.tokens import Estimator

# Providers add instructions of their own to a prompt that has tools: a few hundred tokens.
_MOST_TOOL_INSTRUCTIONS = 700
# Tokenizers differ, but not by more than this. A larger gap is not the new pieces' doing.
_MOST_DISAGREEMENT = 4
_SLACK_TOKENS = 200


class Sizer:
    def __init__(self, prompts: Iterable[Prompt], estimator: Estimator) -> None:
        self._estimator = estimator
        self.tool_instructions: Piece | None = None
        self._unexplained: dict[Prompt | None, int] = {}
        # Reported prompts go first, so that a refused try does not fix its retry's sizes.
        for prompt in sorted(prompts, key=lambda each: each.trip.usage.input_tokens is None):
            self._size(prompt)

    def split(self, prompt: Prompt) -> Split:
        sizes = self._sized_split(prompt)
        reported = prompt.trip.usage.input_tokens
        if reported is None:
            return sizes
        # What no piece explains is history that the server keeps, or reasoning that it drops.
        history = sizes.history + reported - sizes.total
        if history >= 0 and (sizes.history or server_keeps_history(prompt.request)):
            return Split(sizes.system, sizes.tools, history, sizes.new)
        return Split(*apportion(reported, sizes.sizes if sizes.total else (0, 0, 0, 1)))

    def _sized_split(self, prompt: Prompt) -> Split:
        system, tools, messages = map(_tokens, prompt.chains)
        history = _tokens(prompt.ends[prompt.first_new])
        return Split(system, tools + self._instructions(prompt), history, messages - history)

    def _instructions(self, prompt: Prompt) -> int:
        piece = self.tool_instructions
        return (piece.tokens or 0) if piece and prompt.tools else 0

    def _size(self, prompt: Prompt) -> None:
        open_chains = [
            list(takewhile(lambda link: link.tokens is None, walk(end)))[::-1]
            for end in prompt.chains
        ]
        pieces = [link.piece for chain in open_chains for link in chain]
        fresh = {piece: self._estimate(piece) for piece in pieces if piece.tokens is None}
        reported = prompt.trip.usage.input_tokens
        if reported is not None and fresh:
            known = self._instructions(prompt) + sum(piece.tokens or 0 for piece in pieces)
            for end, chain in zip(prompt.chains, open_chains, strict=True):
                known += _tokens(chain[0].previous if chain else end)
            budget = reported - known - self._unexplained.get(prompt.parent, 0)
            self._calibrate(prompt, fresh, budget, pieces)
        for piece, tokens in fresh.items():
            piece.tokens = tokens
        for chain in open_chains:
            for link in chain:
                link.tokens = _tokens(link.previous) + (link.piece.tokens or 0)
        if reported is not None:
            self._unexplained[prompt] = reported - self._sized_split(prompt).total

    def _calibrate(
        self, prompt: Prompt, fresh: dict[Piece, int], budget: int, pieces: list[Piece]
    ) -> None:
        """Replace the estimates in `fresh` by shares of `budget`, where that is believable."""
        estimate = sum(fresh.get(piece, 0) for piece in pieces)
        media = [piece for piece in fresh if _holds_media(piece)]
        if prompt.parent is None and server_keeps_history(prompt.request):
            return
        if media:  # Text can be estimated and pictures cannot, so they take what is left.
            text = estimate - sum(fresh[piece] for piece in media)
            if budget > text:
                _share(fresh, media, budget - text)
                return
        if prompt.tools and self.tool_instructions is None:
            extra = min(max(budget - round(estimate * 1.1), 0), _MOST_TOOL_INSTRUCTIONS)
            self.tool_instructions = Piece("unseen", None, prompt.trip, extra)
            budget -= extra
        low = estimate / _MOST_DISAGREEMENT - _SLACK_TOKENS
        high = estimate * _MOST_DISAGREEMENT + _SLACK_TOKENS
        if budget <= 0 or (prompt.parent and not low <= budget <= high):
            return
        echo = [piece for piece in fresh if piece.role == "assistant"]
        written = _reply_tokens(prompt, sum(fresh[piece] for piece in echo))
        if echo and len(echo) < len(fresh) and written and written < budget:
            _share(fresh, echo, written)
            _share(fresh, [piece for piece in fresh if piece.role != "assistant"], budget - written)
        else:
            _share(fresh, list(fresh), budget)

    def _estimate(self, piece: Piece) -> int:
        if isinstance(piece.source, ToolDefinition):
            return self._estimator.tool(piece.source)
        return self._estimator.part(piece.source) if piece.source else 0


def _tokens(link: Link | None) -> int:
    return (link.tokens or 0) if link else 0


def _share(sizes: dict[Piece, int], pieces: list[Piece], tokens: int) -> None:
    sizes.update(zip(pieces, apportion(tokens, [sizes[each] for each in pieces]), strict=True))


def _holds_media(piece: Piece) -> bool:
    parts = piece.source.parts if isinstance(piece.source, ToolResult) else (piece.source,)
    return any(isinstance(part, Media) for part in parts)


def _reply_tokens(prompt: Prompt, estimate: int) -> int | None:
    """The reported size of the reply that a prompt echoes, unless hidden reasoning swelled it."""
    written = prompt.parent.trip.usage.output_tokens if prompt.parent else None
    return written if written and estimate / 2 <= written <= estimate * 2 + 60 else None
