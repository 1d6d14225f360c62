"""What the command hands the viewer, which itself imports only the core."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from turntape.errors import Report
from turntape.model import Conversation

type Progress = Callable[[str], None]  # told in a few words how far a load has come


class Actions(msgspec.Struct, frozen=True, kw_only=True):
    """Each runs on a thread of its own, and may raise `TurntapeError`."""

    # Given the `module:function` that a test should call, it writes one too. Gives the files.
    save_tape: Callable[[Conversation, Path, str | None], list[Path]]
    proxy_status: Callable[[], str | None]
    load: Callable[[Progress, Report], None] | None = None  # fills the store from the sources
