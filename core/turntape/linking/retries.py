"""Equal requests are strangers, unless the earlier one failed or the SDK marked a retry."""

from collections import defaultdict
from collections.abc import Sequence

from turntape.linking.keys import RETRY_WINDOW_S, Keys


def first_tries(trips: Sequence[Keys]) -> dict[int, int]:
    """The place of each retry, in time order, and that of the first try of its request."""
    firsts: dict[int, int] = {}
    # Tries that nothing has repeated yet, the latest last.
    failed: dict[object, list[int]] = defaultdict(list)
    passed: dict[object, list[int]] = defaultdict(list)
    for place, trip in enumerate(trips):
        if not trip.request:
            continue
        same = trip.request, trip.session, trip.caller, trip.started is None and trip.file
        earlier = _pop_recent(failed[same], trips, trip)
        if earlier is None and trip.attempt:  # The client gave up on a reply that did come.
            earlier = _pop_recent(passed[same], trips, trip)
        if earlier is not None:
            firsts[place] = firsts.get(earlier, earlier)
        (failed if trip.failed else passed)[same].append(place)
    return firsts


def _pop_recent(tries: list[int], trips: Sequence[Keys], retry: Keys) -> int | None:
    if tries and (retry.started or 0) - (trips[tries[-1]].started or 0) <= RETRY_WINDOW_S:
        return tries.pop()
    return None
