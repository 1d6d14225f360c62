"""What `import turntape` offers to notebooks and pipelines."""

import os
import warnings
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from turntape.display import plural, visible
from turntape.errors import Problem, TurntapeError
from turntape.exports.formats import data_frame
from turntape.exports.selection import Selection
from turntape.exports.tables import ROUND_TRIPS, TOOL_CALLS
from turntape.home import default_store
from turntape.model import Conversation
from turntape.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame

    from turntape_replay.rerun import rerun as rerun


class Recording:
    """What `load` read. Each attribute is built when it is first used."""

    def __init__(self, selection: Selection, problems: tuple[Problem, ...]) -> None:
        self._selection = selection
        self.problems = problems  # the records that could not be read

    @cached_property
    def conversations(self) -> list[Conversation]:
        """In time order."""
        return list(self._selection.conversations())

    @cached_property
    def round_trips(self) -> "DataFrame":
        """A row for each, also for those that belong to no conversation."""
        return data_frame(ROUND_TRIPS, ROUND_TRIPS.rows(self._selection))

    @cached_property
    def tool_calls(self) -> "DataFrame":
        """A row for each call that a model made, with its result."""
        return data_frame(TOOL_CALLS, TOOL_CALLS.rows(self._selection))


def load(
    *sources: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    profile: str | None = None,
    tool_hosts: Iterable[str] = (),
) -> Recording:
    """Read files, folders, `s3://` or `cloudwatch://` sources or, given none, the store.

    Raises `TurntapeError` if nothing can be read, and warns if only some records cannot.
    """
    from turntape_recorder.importer import import_sources

    if sources and store:
        raise TurntapeError("Give sources or a store, not both. `turntape import` fills a store.")
    problems: list[Problem] = []
    with ExitStack() as held:
        if sources:
            opened = held.enter_context(Store.temporary())
            names = [os.path.expanduser(source) for source in sources]  # noqa: PTH111 (URLs too)
            try:
                import_sources(
                    names,
                    opened,
                    profile=profile,
                    tool_hosts=tuple(tool_hosts),
                    on_problem=problems.append,
                )
            except TurntapeError as error:
                raise TurntapeError("\n".join(map(str, [*problems[:1], error]))) from None
        else:
            path = Path(store).expanduser() if store else default_store()
            opened = held.enter_context(Store.open(path))
        recording = Recording(Selection(opened), tuple(problems))
        weakref.finalize(recording, held.pop_all().close)
    if problems:
        first = visible(str(problems[0]))
        warnings.warn(f"{plural(len(problems), 'problem')}, in .problems: {first}", stacklevel=2)
    return recording
