"""Overlap waits for the network, without running far ahead of the reader."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_AHEAD = 8


def overlapped[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, with a few calls under way at once."""
    pool = ThreadPoolExecutor(_AHEAD)
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) == _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
